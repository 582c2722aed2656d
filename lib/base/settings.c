#include "base/settings.h"

#include "base/error.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Text without its surrounding spaces. */
typedef struct word {
    const char *start, *end;
} word;

static word trim(const char *text)
{
    word trimmed = {text, text + strlen(text)};
    while (trimmed.start < trimmed.end && isspace((unsigned char)trimmed.start[0]))
        trimmed.start++;
    while (trimmed.start < trimmed.end && isspace((unsigned char)trimmed.end[-1]))
        trimmed.end--;
    return trimmed;
}

static bool spells(word text, const char *name)
{
    size_t length = (size_t)(text.end - text.start);
    return strlen(name) == length && strncasecmp(text.start, name, length) == 0;
}

static bool find_word(word text, const char *const *names, uint64_t *index)
{
    for (*index = 0; names[*index]; ++*index)
        if (spells(text, names[*index]))
            return true;
    return false;
}

static bool parse_backend(word text, uint64_t *value)
{
    return find_word(text, (const char *[]){"auto", "cuda", "sim", NULL}, value);
}

static bool parse_switch(word text, uint64_t *value)
{
    static const char *const names[] = {"0", "1", "off", "on", "false", "true", "no", "yes", NULL};
    bool found = find_word(text, names, value);
    *value %= 2;
    return found;
}

/* strtoull() would take signs, and strtod() the locale's decimal comma. */
static bool take_digits(word *text, uint64_t *value)
{
    const char *first = text->start;
    for (*value = 0; text->start < text->end && isdigit((unsigned char)*text->start); text->start++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *text->start - '0', value))
            return false;
    return text->start > first;
}

static bool parse_number(word text, uint64_t *value)
{
    return take_digits(&text, value) && text.start == text.end;
}

static bool parse_size(word text, uint64_t *value)
{
    static const char *const units[] = {"",   "B", "B",   "K",  "KiB", "kB",  "M",  "MiB",
                                        "MB", "G", "GiB", "GB", "T",   "TiB", "TB", NULL};
    uint64_t whole, unit;
    if (!take_digits(&text, &whole))
        return false;
    double size = (double)whole, divisor = 1;
    if (text.start < text.end && *text.start == '.') {
        const char *first = ++text.start;
        uint64_t fraction;
        if (!take_digits(&text, &fraction))
            return false;
        for (; first < text.start; first++)
            divisor *= 10;
        size = size * divisor + (double)fraction;
    }
    if (!find_word(trim(text.start), units, &unit))
        return false;
    for (uint64_t power = 0; power < unit / 3; power++)
        size *= unit % 3 == 2 ? 1000 : 1024;
    size /= divisor;
    *value = size > (double)CM_MAX_SIZE ? UINT64_MAX : (uint64_t)size;
    return true;
}

#define SWITCH parse_switch, 0, 1, "0, 1, on, off, true, false, yes or no"
#define SIZE parse_size, 0, CM_MAX_SIZE, "a size up to 256 TiB, such as 512MiB or 1.5 GiB"

static const struct setting {
    const char *key, *variable;
    uint64_t fallback;
    bool (*parse)(word text, uint64_t *value);
    uint64_t least, most;
    const char *expected;
} table[CM_SETTINGS] = {
    {"backend", "CM_BACKEND", CM_BACKEND_AUTO, parse_backend, 0, 2, "auto, cuda or sim"},
    {"check", "CM_CHECK", 0, SWITCH},
    {"report", "CM_REPORT", 0, SWITCH},
    {"device_cache", "CM_DEVICE_CACHE", CM_AUTOMATIC, SIZE},
    {"host_cache", "CM_HOST_CACHE", CM_AUTOMATIC, SIZE},
    {"copy_threads", "CM_COPY_THREADS", CM_AUTOMATIC, parse_number, 1, CM_MAX_THREADS, "1 to 64"},
    {"sim_devices", "CM_SIM_DEVICES", 1, parse_number, 1, CM_MAX_DEVICES, "1 to 64"},
    {"sim_memory", "CM_SIM_MEMORY", CM_AUTOMATIC, SIZE},
    {"sim_seed", "CM_SIM_SEED", 0, parse_number, 0, UINT64_MAX, "a whole number of 64 bits"},
};

typedef struct choice {
    bool made;
    uint64_t value;
} choice;

uint64_t cm_settings[CM_SETTINGS];
static uint64_t loaded[CM_SETTINGS]; /* before the runtime filled in the automatic ones */
static choice overrides[CM_SETTINGS];

static cm_status parse(const struct setting *setting, const char *text, choice *out)
{
    word trimmed = trim(text ? text : "");
    out->made = trimmed.start < trimmed.end;
    if (out->made && (!setting->parse(trimmed, &out->value) || out->value < setting->least ||
                      out->value > setting->most))
        return cm_fail(CM_ERROR_INVALID, "%s (%s) is %s, but takes %s", setting->key,
                       setting->variable, cm_quote(text).text, setting->expected);
    return CM_OK;
}

static cm_status decide(const struct setting *setting, choice chosen, uint64_t *value)
{
    if (!chosen.made)
        CM_TRY(parse(setting, getenv(setting->variable), &chosen));
    *value = chosen.made ? chosen.value : setting->fallback;
    return CM_OK;
}

cm_status cm_settings_load(void)
{
    for (int i = 0; i < CM_SETTINGS; i++)
        CM_TRY(decide(&table[i], overrides[i], &loaded[i]));
    memcpy(cm_settings, loaded, sizeof loaded);
    return CM_OK;
}

cm_status cm_settings_override(const char *key, const char *value, bool running)
{
    CM_TRY(cm_require(key));
    int i = 0;
    while (i < CM_SETTINGS && !spells(trim(key), table[i].key))
        i++;
    if (i == CM_SETTINGS)
        return cm_fail(CM_ERROR_INVALID,
                       "there is no setting %s; the keys are backend, check, report, device_cache, "
                       "host_cache, copy_threads, sim_devices, sim_memory and sim_seed",
                       cm_quote(key).text);

    choice chosen = {0};
    CM_TRY(parse(&table[i], value, &chosen));
    if (running) {
        uint64_t wanted;
        CM_TRY(decide(&table[i], chosen, &wanted));
        if (wanted != loaded[i] && wanted != cm_settings[i])
            return cm_fail(CM_ERROR_BUSY, "%s cannot become %s before cm_shutdown()", table[i].key,
                           cm_quote(value ? value : "").text);
    }
    overrides[i] = chosen;
    return CM_OK;
}
