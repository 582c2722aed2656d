// Settings belong to the process, so a row that needs another starts the library anew.
#pragma once

#include "library.hpp"

#include <string>

// An empty value is the default. No buffer or stream of the library's may outlive this.
class Restart
{
public:
    Restart(const char *key, const std::string &value) : key(key)
    {
        ok(cm_shutdown());
        ok(cm_configure(key, value.empty() ? nullptr : value.c_str()));
    }
    Restart(const Restart &) = delete;
    Restart &operator=(const Restart &) = delete;

    ~Restart()
    {
        cm_shutdown();
        cm_configure(key, nullptr);
    }

private:
    const char *key;
};
