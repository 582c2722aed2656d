#include "base/settings.h"

#include "base/sizes.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* A share is kept in billionths, under a bit that no size has. */
#define SHARE (UINT64_C(1) << 62)
#define BILLION UINT64_C(1000000000)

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

static bool is_off(word text)
{
    return spells(text, "off") || spells(text, "false") || spells(text, "no");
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

static bool parse_seed(word text, uint64_t *value)
{
    *value = 0;
    return is_off(text) || parse_number(text, value);
}

static bool parse_threads(word text, uint64_t *value)
{
    *value = is_off(text) ? 1 : CM_AUTOMATIC;
    return is_off(text) || spells(text, "auto") ||
           (parse_number(text, value) && *value >= 1 && *value <= CM_MAX_THREADS);
}

static bool parse_devices(word text, uint64_t *value)
{
    return parse_number(text, value) && *value >= 1 && *value <= CM_MAX_DEVICES;
}

typedef struct decimal {
    double digits, divisor;
} decimal;

static bool take_decimal(word *text, decimal *out)
{
    uint64_t digits = 0;
    if (*text->start != '.' && !take_digits(text, &digits))
        return false;
    *out = (decimal){(double)digits, 1};
    if (text->start == text->end || *text->start != '.')
        return true;
    const char *first = ++text->start;
    if (!take_digits(text, &digits))
        return false;
    for (; first < text->start; first++)
        out->divisor *= 10;
    out->digits = out->digits * out->divisor + (double)digits;
    return true;
}

static bool to_share(double fraction, uint64_t *value)
{
    if (fraction > 1)
        return false;
    *value = fraction > 0 ? SHARE | (uint64_t)(2 * fraction * BILLION + 1) / 2 : 0;
    return true;
}

static bool parse_size(word text, uint64_t *value)
{
    static const char *const units[] = {"",   "B", "B",   "K",  "KiB", "kB",  "M",  "MiB",
                                        "MB", "G", "GiB", "GB", "T",   "TiB", "TB", NULL};
    *value = CM_AUTOMATIC;
    if (spells(text, "auto"))
        return true;
    decimal number;
    if (!take_decimal(&text, &number))
        return false;
    word suffix = trim(text.start);
    if (spells(suffix, "%"))
        return to_share(number.digits / (100 * number.divisor), value);

    double size = number.digits / number.divisor;
    if (spells(suffix, "") && size < 1)
        return to_share(size, value);

    uint64_t unit;
    if (!find_word(suffix, units, &unit))
        return false;
    for (uint64_t power = 0; power < unit / 3; power++)
        number.digits *= unit % 3 == 2 ? 1000 : 1024;
    size = number.digits / number.divisor;
    if (size > (double)CM_MAX_SIZE)
        return false;
    *value = (uint64_t)size;
    return true;
}

/* A cache that is off holds nothing. */
static bool parse_cache(word text, uint64_t *value)
{
    *value = 0;
    return is_off(text) || parse_size(text, value);
}

/* A budget of 0 is off. How much of a device to leave to others is the user's to say, and nobody
 * means bytes by 1.0 or 80. */
static bool parse_budget(word text, uint64_t *value)
{
    return parse_cache(text, value) && *value != CM_AUTOMATIC && (*value == 0 || *value > 100);
}

/* A limit that is off does not limit. */
static bool parse_limit(word text, uint64_t *value)
{
    *value = CM_AUTOMATIC;
    return is_off(text) || parse_size(text, value);
}

#define SWITCH parse_switch, "0, 1, on, off, true, false, yes or no"
#define AMOUNTS "up to 256 TiB, such as 1.5 GiB; a share, such as 0.5 or 100%;"
#define SIZES "a size " AMOUNTS " auto or off"
#define BUDGETS "a size over 100 bytes and " AMOUNTS " or off"

static const struct setting {
    const char *key, *variable;
    uint64_t fallback;
    bool (*parse)(word text, uint64_t *value);
    const char *expected;
} table[CM_SETTINGS] = {
    {"backend", "CM_BACKEND", CM_BACKEND_AUTO, parse_backend, "auto, cuda or sim"},
    {"check", "CM_CHECK", 0, SWITCH},
    {"report", "CM_REPORT", 0, SWITCH},
    {"device_cache", "CM_DEVICE_CACHE", CM_AUTOMATIC, parse_cache, SIZES},
    {"host_cache", "CM_HOST_CACHE", CM_AUTOMATIC, parse_cache, SIZES},
    {"device_budget", "CM_DEVICE_BUDGET", 0, parse_budget, BUDGETS},
    {"copy_threads", "CM_COPY_THREADS", CM_AUTOMATIC, parse_threads, "1 to 64, auto or off"},
    {"steps", "CM_STEPS", 1, SWITCH},
    {"sim_devices", "CM_SIM_DEVICES", 1, parse_devices, "1 to 64"},
    {"sim_memory", "CM_SIM_MEMORY", CM_AUTOMATIC, parse_limit, SIZES},
    {"sim_seed", "CM_SIM_SEED", 0, parse_seed, "a whole number of 64 bits, or off"},
};

typedef struct choice {
    bool made;
    uint64_t value;
} choice;

uint64_t cm_settings[CM_SETTINGS];
static choice loaded[CM_SETTINGS]; /* before the runtime filled in the automatic ones */
static choice overrides[CM_SETTINGS];

static cm_status parse(const struct setting *setting, const char *text, choice *out)
{
    word trimmed = trim(text ? text : "");
    out->made = trimmed.start < trimmed.end;
    if (out->made && !setting->parse(trimmed, &out->value))
        return cm_fail(CM_ERROR_INVALID, "%s (%s) is %s, but takes %s", setting->key,
                       setting->variable, cm_quote(text).text, setting->expected);
    return CM_OK;
}

static cm_status decide(const struct setting *setting, choice chosen, choice *out)
{
    if (!chosen.made)
        CM_TRY(parse(setting, getenv(setting->variable), &chosen));
    *out = (choice){chosen.made, chosen.made ? chosen.value : setting->fallback};
    return CM_OK;
}

cm_status cm_settings_load(void)
{
    for (int i = 0; i < CM_SETTINGS; i++)
        CM_TRY(decide(&table[i], overrides[i], &loaded[i]));
    for (int i = 0; i < CM_SETTINGS; i++)
        cm_settings[i] = loaded[i].value;
    return CM_OK;
}

bool cm_setting_was_given(cm_setting setting)
{
    return loaded[setting].made;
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
                       "host_cache, device_budget, copy_threads, steps, sim_devices, sim_memory "
                       "and sim_seed",
                       cm_quote(key).text);

    choice chosen = {0};
    CM_TRY(parse(&table[i], value, &chosen));
    if (running) {
        choice wanted;
        CM_TRY(decide(&table[i], chosen, &wanted));
        if (wanted.value != loaded[i].value && wanted.value != cm_settings[i])
            return cm_fail(CM_ERROR_BUSY, "%s cannot become %s before cm_shutdown()", table[i].key,
                           cm_quote(value ? value : "").text);
    }
    overrides[i] = chosen;
    return CM_OK;
}

size_t cm_setting_size(cm_setting setting, size_t whole)
{
    uint64_t value = cm_settings[setting];
    if (value == CM_AUTOMATIC || !(value & SHARE))
        return value;
    uint64_t billionths = value & ~SHARE;
    return whole / BILLION * billionths + whole % BILLION * billionths / BILLION;
}

size_t cm_host_memory(void)
{
    static atomic_size_t known;
    if (!known)
        known = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
    return known;
}

static bool is_variable(const char *name, size_t length)
{
    for (int i = 0; i < CM_SETTINGS; i++)
        if (strlen(table[i].variable) == length && memcmp(table[i].variable, name, length) == 0)
            return true;
    return false;
}

bool cm_settings_next_unknown(size_t *cursor, cm_quoted *name)
{
    while (environ && environ[*cursor]) {
        const char *entry = environ[(*cursor)++];
        size_t length = strcspn(entry, "=");
        if (strncasecmp(entry, "CM_", 3) != 0 || is_variable(entry, length))
            continue;
        char text[CM_MAX_NAME + 2] = ""; /* one more than is quoted, so that a cut shows */
        memcpy(text, entry, cm_min(length, sizeof text - 1));
        *name = cm_quote(text);
        return true;
    }
    return false;
}
