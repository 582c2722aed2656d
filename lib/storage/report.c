/* The report: a row for each name of a buffer or a step, and the text that is made of them. */
#include "storage/report.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/settings.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAMES = 256,
    BOUNCES_WORTH_A_NOTE = 8
};

static cm_report_row rows[NAMES + 1]; /* the last takes all further names */
static size_t row_count;

/* An open hash table, since every temporary looks its name up. It never gets full. */
static cm_report_row *places[2 * NAMES];

static cm_report_row *find_row(const char *name, size_t *place)
{
    uint32_t hash = 0;
    for (const char *next = name; *next; next++)
        hash = (hash ^ (unsigned char)*next) * 16777619;
    cm_report_row *row;
    for (*place = hash % (2 * NAMES); (row = places[*place]) && strcmp(row->name, name) != 0;)
        *place = (*place + 1) % (2 * NAMES);
    return row;
}

cm_report_row *cm_report_row_for(const char *name)
{
    size_t place;
    cm_report_row *row = find_row(name, &place);
    if (row)
        return row;
    if (row_count >= NAMES) {
        row_count = NAMES + 1;
        return &rows[NAMES];
    }
    row = places[place] = &rows[row_count++];
    snprintf(row->name, sizeof row->name, "%s", name);
    return row;
}

static cm_step_row step_rows[NAMES + 1];
static size_t step_row_count;

cm_step_row *cm_report_step_row_for(const char *name)
{
    size_t row = 0;
    while (row < step_row_count && row < NAMES && strcmp(step_rows[row].name, name) != 0)
        row++;
    if (row == step_row_count) {
        snprintf(step_rows[row].name, sizeof step_rows[row].name, "%s", name);
        step_row_count++;
    }
    return &step_rows[row];
}

typedef struct page {
    char *text;
    size_t capacity, length;
} page;

__attribute__((format(printf, 2, 3))) static void print(page *page, const char *format, ...)
{
    bool has_room = page->length < page->capacity;
    va_list arguments;
    va_start(arguments, format);
    page->length +=
        (size_t)vsnprintf(has_room ? page->text + page->length : NULL,
                          has_room ? page->capacity - page->length : 0, format, arguments);
    va_end(arguments);
}

static void print_bytes(page *page, uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024) {
        print(page, " %8" PRIu64 " B", bytes);
        return;
    }
    int unit = (63 - __builtin_clzll(bytes)) / 10;
    print(page, " %6.1f %s", (double)bytes / (double)(UINT64_C(1) << 10 * unit), units[unit - 1]);
}

static void print_label(page *page, const char *name, bool takes_further_names)
{
    if (takes_further_names)
        print(page, "(other names)");
    else
        print(page, "%s", *name ? cm_quote(name).text : "(unnamed)");
}

static void print_name(page *page, const cm_report_row *row)
{
    print_label(page, row->name, row == &rows[NAMES]);
}

static void print_row(page *page, const cm_report_row *row)
{
    print_bytes(page, row->peak_size);
    print(page, " %9" PRIu64, row->counters[CM_COUNT_UPLOADS]);
    print_bytes(page, row->counters[CM_COUNT_UPLOAD_BYTES]);
    print(page, " %9" PRIu64, row->counters[CM_COUNT_DOWNLOADS]);
    print_bytes(page, row->counters[CM_COUNT_DOWNLOAD_BYTES]);
    print(page, " %10.3f  ", (double)row->waited_nanoseconds / 1e6);
    print_name(page, row);
    print(page, "\n");
}

static void print_steps(page *page)
{
    if (step_row_count > 0)
        print(page, "%11s  %s\n", "runs", "step");
    for (const cm_step_row *row = step_rows; row < step_rows + step_row_count; row++) {
        print(page, "%11" PRIu64 "  ", row->runs);
        print_label(page, row->name, row == &step_rows[NAMES]);
        print(page, "\n");
    }
}

size_t cm_report(char *text, size_t capacity)
{
    page page = {text, text ? capacity : 0, 0};
    cm_lock();
    size_t count = row_count;
    print(&page, "cmbuffer report\n%11s %9s %10s %9s %10s %10s  %s\n", "peak size", "uploads",
          "bytes up", "downloads", "bytes down", "waited ms", "name");
    for (size_t i = 0; i < count; i++)
        print_row(&page, &rows[i]);
    for (size_t i = 0; i < count; i++) {
        uint64_t bounces = rows[i].bounces, spills = rows[i].spills;
        if (spills > 0) {
            print_name(&page, &rows[i]);
            print(&page, " was spilled %" PRIu64 " time%s.\n", spills, spills > 1 ? "s" : "");
        }
        if (bounces < BOUNCES_WORTH_A_NOTE || spills > 0)
            continue;
        print_name(&page, &rows[i]);
        print(&page, " bounces between the sides: %" PRIu64 " transfers undid the one before.\n",
              bounces);
    }
    print_steps(&page);
    cm_unlock();
    cm_quoted name;
    for (size_t cursor = 0; cm_settings_next_unknown(&cursor, &name);)
        print(&page, "note: " CM_UNKNOWN_VARIABLE "\n", name.text);
    return page.length;
}

/* The last priority: after the program's exit handlers and, in a static link, its destructors. */
__attribute__((destructor(101))) static void report_at_exit(void)
{
    if (!cm_settings[CM_SETTING_REPORT] || cm_forked)
        return;
    size_t capacity = cm_report(NULL, 0) + 1;
    char *text = malloc(capacity);
    if (text) {
        cm_report(text, capacity);
        fputs(text, stderr);
    }
    free(text);
}
