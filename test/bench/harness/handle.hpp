#pragma once

#include <cmbuffer.h>

#include <memory>

// A shared owner that passes for the plain pointer, so that lambdas can capture it by value.
template <class T>
struct Handle : std::shared_ptr<T> {
    using std::shared_ptr<T>::shared_ptr;
    operator T *() const { return this->get(); }
};

using Buffer = Handle<cm_buffer>;
using Stream = Handle<CUstream_st>;
using Event = Handle<struct CUevent_st>;
using Memory = Handle<char>;
