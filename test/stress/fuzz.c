/* A libFuzzer target: any region or batch is either refused or does what a naive loop does, and any
 * setting is either refused or lets the runtime start. */
#include <cmbuffer.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SIZE = 256,
    MOST_BYTES = 4096, /* Of a region; a source's rows may overlap. */
    INDICES = 8
};

#define insist(condition) ((condition) ? (void)0 : give_up(#condition))

static void give_up(const char *condition)
{
    fprintf(stderr, "%s is false\n  %s\n", condition, cm_last_error());
    abort();
}

static struct {
    const uint8_t *next, *end;
} input;

static uint8_t take_byte(void)
{
    return input.next < input.end ? *input.next++ : 0;
}

/* Mostly small, sometimes next to a power of two, where arithmetic overflows. */
static size_t take_number(void)
{
    const uint8_t byte = take_byte();
    if (byte < 240)
        return byte < 160 ? byte % 20 : take_byte() + (size_t)byte % 2;
    const unsigned shift = take_byte() % 65;
    return (shift < 64 ? (size_t)1 << shift : 0) + byte - 248;
}

typedef struct candidate {
    cm_region region;
    union {
        int32_t narrow[INDICES];
        int64_t wide[INDICES];
    } list;
    bool well_formed, fits, ascending;
    size_t count;
    size_t at[MOST_BYTES];
} candidate;

static void take_list(candidate *out)
{
    cm_region *region = &out->region;
    *region = cm_indexed(&out->list, take_byte() % 2 ? 4 : 8, take_byte() % (INDICES + 1), 0);
    region->offset = take_number();
    region->width = take_number();
    region->row_pitch = take_number();
    region->index_base = take_byte() % 2;
    for (size_t i = 0; i < region->rows; i++)
        if (region->index_size == 4)
            out->list.narrow[i] = (int32_t)take_number();
        else
            out->list.wide[i] = (int64_t)take_number();
    out->well_formed = region->row_pitch > 0;
}

static void take_box(candidate *out, bool as_subarray)
{
    size_t n[10];
    for (size_t i = 0; i < (as_subarray ? 10 : 6); i++)
        n[i] = take_number();
    out->region = as_subarray ? cm_subarray(n[0], &n[1], &n[4], &n[7])
                              : cm_box(n[0], n[1], n[2], n[3], n[4], n[5]);
    out->well_formed = out->region.kind == CM_REGION_BOX;
}

/* Wider than size_t and with each term capped, so that nothing here can overflow. */
static __int128 capped(__int128 a, size_t b)
{
    const __int128 cap = (__int128)1 << 62;
    return (a < cap ? a : cap) * (b < cap ? b : cap);
}

static __int128 row_start(const candidate *of, size_t row)
{
    const cm_region *region = &of->region;
    if (region->kind == CM_REGION_BOX)
        return region->offset + capped(row / region->rows, region->slice_pitch) +
               capped(row % region->rows, region->row_pitch);
    const __int128 index = region->index_size == 4 ? of->list.narrow[row] : of->list.wide[row];
    if (index < region->index_base)
        return SIZE;
    return region->offset + capped(index - region->index_base, region->row_pitch);
}

/* Returns false if the region has too many bytes to list. */
static bool spell_out(candidate *out)
{
    const cm_region *region = &out->region;
    const __int128 count = capped(capped(region->width, region->rows), region->slices);
    if (count > MOST_BYTES)
        return false;
    out->count = (size_t)count;
    out->fits = out->ascending = region->kind == CM_REGION_BOX || region->kind == CM_REGION_INDEXED;
    for (size_t i = 0; i < out->count && out->fits; i++) {
        const __int128 at = row_start(out, i / region->width) + i % region->width;
        out->fits = at < SIZE;
        out->at[i] = (size_t)at;
        out->ascending = out->ascending && (i == 0 || out->at[i] > out->at[i - 1]);
    }
    return true;
}

static bool take_region(candidate *out)
{
    const uint8_t kind = take_byte() % 3;
    if (kind == 0)
        take_list(out);
    else
        take_box(out, kind == 2);
    return spell_out(out);
}

static bool is_sound(const candidate *region, bool written)
{
    /* Records that could overlap are refused as a target, whichever the list picks. */
    const bool spaced =
        region->region.kind == CM_REGION_BOX || region->region.row_pitch >= region->region.width;
    const bool ordered = region->ascending || region->region.kind == CM_REGION_INDEXED;
    return region->well_formed && region->fits && (!written || (ordered && spaced));
}

static void judge(cm_status status, bool must_succeed, bool may_succeed)
{
    insist(status == CM_OK ? may_succeed : !must_succeed);
    insist(status == CM_OK || status == CM_ERROR_INVALID || status == CM_ERROR_RANGE);
    insist(status == CM_OK || (cm_last_error()[0] && !strchr(cm_last_error(), '\n')));
}

static void compare(cm_buffer *buffer, const candidate *target, const uint8_t *values)
{
    uint8_t found[SIZE];
    uint8_t expected[SIZE];
    unsigned writes[SIZE] = {0};
    insist(cm_buffer_read(buffer, cm_all(), found, NULL) == CM_OK);
    for (size_t i = 0; i < SIZE; i++)
        expected[i] = (uint8_t)i;
    for (size_t i = 0; values && i < target->count; i++) {
        expected[target->at[i]] = values[i];
        writes[target->at[i]]++;
    }
    for (size_t i = 0; i < SIZE; i++)
        insist(found[i] == expected[i] &&
               (writes[i] <= 1 || target->region.kind == CM_REGION_INDEXED));
}

/* Byte i holds i, and the first ones are newer on the host. */
static cm_buffer *counting_buffer(void)
{
    const uint32_t flags[] = {0, CM_BUFFER_LAZY_DEVICE, CM_BUFFER_PAGEABLE, CM_BUFFER_SINGLE_COPY};
    uint8_t bytes[SIZE];
    for (size_t i = 0; i < SIZE; i++)
        bytes[i] = (uint8_t)i;
    cm_buffer *buffer = NULL;
    cm_access access;
    const uint8_t kind = take_byte() % 5;
    insist((kind < 4 ? cm_buffer_create(SIZE, &(cm_buffer_options){.flags = flags[kind]}, &buffer)
                     : cm_buffer_create_stable(SIZE, SIZE, NULL, &buffer)) == CM_OK);
    insist(cm_buffer_write(buffer, cm_all(), bytes, NULL) == CM_OK);
    insist(cm_buffer_acquire_host(buffer, cm_range(0, take_byte()), CM_READ_WRITE, &access) ==
           CM_OK);
    insist(cm_release(&access) == CM_OK);
    return buffer;
}

static void try_read(cm_buffer *buffer, const candidate *source)
{
    uint8_t values[MOST_BYTES];
    const cm_status status = cm_buffer_read(buffer, source->region, values, NULL);
    judge(status, is_sound(source, false), source->fits);
    for (size_t i = 0; status == CM_OK && i < source->count; i++)
        insist(values[i] == source->at[i]);
}

static void try_write(cm_buffer *buffer, const candidate *target)
{
    uint8_t values[MOST_BYTES];
    const bool as_fill = take_byte() % 2;
    for (size_t i = 0; i < MOST_BYTES; i++)
        values[i] = as_fill ? 0xAB : (uint8_t)(i * 7 + 3);
    const cm_status status = as_fill ? cm_buffer_fill(buffer, target->region, values, 1, NULL)
                                     : cm_buffer_write(buffer, target->region, values, NULL);
    judge(status, is_sound(target, true), target->fits);
    compare(buffer, target, status == CM_OK ? values : NULL);
}

static void try_copy(cm_buffer *buffer, const candidate *target)
{
    static candidate source;
    uint8_t values[MOST_BYTES];
    if (!take_region(&source))
        return;
    for (size_t i = 0; source.fits && i < source.count; i++)
        values[i] = (uint8_t)source.at[i];
    const bool equal = source.count == target->count;
    const cm_status status = cm_buffer_copy(buffer, target->region, buffer, source.region, NULL);
    judge(status, equal && is_sound(target, true) && is_sound(&source, false),
          equal && target->fits && source.fits);
    compare(buffer, target, status == CM_OK ? values : NULL);
}

enum {
    MOST_COPIES = 3
};

/* What the batch makes of a counting buffer, into which all copies go alike. */
static void do_serially(const cm_copy *copies, candidate (*regions)[2], size_t count,
                        uint8_t *bytes)
{
    for (size_t i = 0; i < count; i++) {
        const candidate *target = &regions[i][0], *source = &regions[i][1];
        const cm_combine combine = copies[i].combine;
        for (size_t k = 0, step = combine ? 4 : 1; k < target->count; k += step) {
            uint32_t old = 0, value = 0;
            memcpy(&old, &bytes[target->at[k]], step);
            for (size_t byte = 0; byte < step; byte++)
                value |= (uint32_t)source->at[k + byte] << 8 * byte;
            if (combine == CM_COMBINE_SUM)
                value += old;
            else if (combine && (old < value) == (combine == CM_COMBINE_MIN))
                value = old;
            memcpy(&bytes[target->at[k]], &value, step);
        }
    }
}

static bool two_write_one_byte(candidate (*regions)[2], size_t count)
{
    const candidate *writers[SIZE] = {0};
    for (size_t i = 0; i < count; i++) {
        const candidate *target = &regions[i][0];
        for (size_t k = 0; k < target->count; k++) {
            if (writers[target->at[k]] && writers[target->at[k]] != target)
                return true;
            writers[target->at[k]] = target;
        }
    }
    return false;
}

static bool has_whole_words(const cm_region *region)
{
    return (region->offset | region->width | region->row_pitch | region->slice_pitch) % 4 == 0;
}

static cm_status run_as_plan(const cm_copy *copies, size_t count)
{
    cm_plan *plan = NULL;
    cm_status status = cm_plan_create(copies, count, &plan);
    insist(status != CM_OK || cm_plan_run(plan, NULL) == CM_OK);
    cm_plan_destroy(plan);
    return status;
}

static void try_batch(cm_buffer *target, cm_buffer *source)
{
    static candidate regions[MOST_COPIES][2];
    cm_copy copies[MOST_COPIES];
    const size_t count = 1 + take_byte() % MOST_COPIES;
    const uint32_t combine = take_byte() % 4;
    bool must_succeed = true, may_succeed = true;
    for (size_t i = 0; i < count; i++) {
        candidate *to = &regions[i][0], *from = &regions[i][1];
        if (!take_region(to))
            return;
        *from = (candidate){.region = cm_range(take_number(), to->count), .well_formed = true};
        if (!(take_byte() % 2 ? take_region(from) : spell_out(from)))
            return;
        copies[i] =
            (cm_copy){target, to->region, source, from->region, combine, CM_TYPE_UINT32, {0}};
        may_succeed = may_succeed && to->count == from->count && to->fits && from->fits;
        must_succeed =
            must_succeed && may_succeed && is_sound(to, true) && is_sound(from, false) &&
            (!combine || (has_whole_words(&to->region) && has_whole_words(&from->region)));
    }
    if (may_succeed && !combine && two_write_one_byte(regions, count))
        must_succeed = may_succeed = false;
    const cm_status status =
        take_byte() % 2 ? run_as_plan(copies, count) : cm_copy_all(copies, count, NULL);
    judge(status, must_succeed, may_succeed);
    insist(status == CM_OK || strstr(cm_last_error(), "copies["));

    uint8_t found[SIZE], expected[SIZE];
    for (size_t i = 0; i < SIZE; i++)
        expected[i] = (uint8_t)i;
    do_serially(copies, regions, status == CM_OK ? count : 0, expected);
    insist(cm_buffer_read(target, cm_all(), found, NULL) == CM_OK);
    for (size_t i = 0; i < SIZE; i++)
        insist(found[i] == expected[i]);
}

static void fuzz_batches(void)
{
    cm_buffer *target = counting_buffer();
    cm_buffer *source = take_byte() % 2 ? counting_buffer() : cm_buffer_incref(target);
    try_batch(target, source);
    cm_buffer_decref(source);
    cm_buffer_decref(target);
}

static void fuzz_regions(void)
{
    static candidate first;
    cm_buffer *buffer = counting_buffer();
    if (take_region(&first)) {
        try_read(buffer, &first);
        (take_byte() % 2 ? try_copy : try_write)(buffer, &first);
    } else if (first.region.kind == CM_REGION_BOX) {
        /* More bytes than the buffer has cannot be a target. */
        judge(cm_buffer_fill(buffer, first.region, "", 1, NULL), false, false);
    }
    cm_buffer_decref(buffer);
}

/* Gives the new number of records, and puts the old number of each into `records`. */
static size_t follow_list(uint8_t *records, size_t count, const size_t *list, size_t rows,
                          bool removes)
{
    uint8_t gone[INDICES] = {0};
    size_t left = removes ? count - rows : rows, survivor = left;
    for (size_t i = 0; i < rows; i++)
        gone[list[i]] = 1;
    for (size_t i = 0; i < left; i++)
        records[i] = (uint8_t)(removes ? i : list[i]);
    for (size_t i = 0; removes && i < rows; i++) {
        while (list[i] < left && gone[survivor])
            survivor++;
        if (list[i] < left)
            records[list[i]] = (uint8_t)survivor++;
    }
    return left;
}

static void fuzz_columns(void)
{
    static candidate list;
    cm_column columns[2];
    size_t picks[INDICES] = {0}, count = take_byte() % (INDICES + 1);
    for (cm_column *column = columns; column < columns + 2; column++) {
        *column = (cm_column){counting_buffer(), 1 + take_byte() % (SIZE / INDICES)};
        insist(cm_buffer_resize(column->buffer, count * column->record_size, NULL) == CM_OK);
    }
    const bool removes = take_byte() % 2, in_buffer = take_byte() % 2;
    take_list(&list);
    cm_region region = list.region;
    bool sound = true;
    for (size_t i = 0; i < region.rows; i++) {
        picks[i] = (size_t)(region.index_size == 4 ? list.list.narrow[i] : list.list.wide[i]) -
                   region.index_base;
        sound = sound && picks[i] < count;
        for (size_t j = 0; removes && j < i; j++)
            sound = sound && picks[i] != picks[j];
    }
    if (in_buffer) {
        insist(cm_buffer_create(sizeof list.list, NULL, &region.index_buffer) == CM_OK);
        insist(cm_buffer_write(region.index_buffer, cm_all(), region.indices, NULL) == CM_OK);
        region.indices = NULL;
    }
    const cm_status status =
        (removes ? cm_columns_remove : cm_columns_select)(columns, 2, region, NULL);
    judge(status, sound, sound || in_buffer);

    uint8_t records[INDICES], found[SIZE];
    const size_t rows = status == CM_OK ? region.rows : 0;
    const bool is_known = sound || status != CM_OK;
    const size_t left = is_known
                            ? follow_list(records, count, picks, rows, removes || status != CM_OK)
                        : removes ? count - rows
                                  : rows;
    if (count == 0 || left == 0) /* then no read has to wait for the kernel */
        insist(cm_stream_synchronize(NULL) == CM_OK);
    for (const cm_column *column = columns; column < columns + 2; column++) {
        const size_t size = column->record_size;
        insist(cm_buffer_size(column->buffer) == left * size);
        if (!is_known && left == 0)
            (void)cm_buffer_wait(column->buffer, cm_all());
        const cm_status first = cm_buffer_read(column->buffer, cm_all(), found, NULL);
        if (is_known || left > 0)
            insist(first == (is_known ? CM_OK : CM_ERROR_RANGE));
        insist(cm_buffer_read(column->buffer, cm_all(), found, NULL) == CM_OK);
        for (size_t i = 0; is_known && i < left * size; i++)
            insist(found[i] == records[i / size] * size + i % size);
        cm_buffer_decref(column->buffer);
    }
    cm_buffer_decref(region.index_buffer);
}

enum {
    STABLE_UNIT = 1000,
    STABLE_MEMORY = 200 * STABLE_UNIT
};

static size_t take_size(void)
{
    return take_number() * (take_byte() % 2 ? STABLE_UNIT : 1);
}

/* A small device may refuse what would be left with less than two pages. */
static bool judge_size(cm_status status, size_t size, size_t max_size)
{
    const size_t margin = 2 * (size_t)getpagesize();
    if (size > max_size || max_size > CM_MAX_SIZE)
        insist(status == CM_ERROR_RANGE);
    else
        insist(status == CM_OK ? size <= STABLE_MEMORY
                               : status == CM_ERROR_DEVICE_MEMORY && size + margin > STABLE_MEMORY);
    return status == CM_OK;
}

/* Writes the last byte too, which faults unless it is mapped. */
static void check_stable(cm_buffer *buffer, size_t size, void **address)
{
    cm_access access;
    insist(cm_buffer_size(buffer) == size);
    insist(cm_count(buffer, CM_COUNT_DEVICE_BYTES) >= cm_buffer_capacity(buffer));
    if (size == 0)
        return;
    insist(cm_buffer_acquire_device(buffer, cm_all(), CM_OVERWRITE, NULL, &access) == CM_OK);
    insist(!*address || access.data == *address);
    *address = access.data;
    insist(cm_release(&access) == CM_OK);
    insist(cm_buffer_fill(buffer, cm_range(size - 1, 1), "", 1, NULL) == CM_OK);
}

static void fuzz_stable(void)
{
    insist(cm_shutdown() == CM_OK && cm_configure("sim_memory", "200kB") == CM_OK);
    size_t size = take_size();
    const size_t asked = take_size(), max_size = asked ? asked : STABLE_MEMORY;
    cm_buffer *buffer = NULL;
    void *address = NULL;
    judge_size(cm_buffer_create_stable(size, asked, NULL, &buffer), size, max_size);
    while (buffer && input.next < input.end) {
        const uint8_t deed = take_byte() % 4;
        const size_t wanted = deed ? take_size() : 0;
        if (deed == 0)
            insist(cm_buffer_shrink_to_fit(buffer, NULL) == CM_OK);
        else if (deed == 1)
            judge_size(cm_buffer_reserve(buffer, wanted, NULL), wanted, max_size);
        else if (judge_size(deed == 2 ? cm_buffer_resize(buffer, wanted, NULL)
                                      : cm_columns_resize(&(cm_column){buffer, 1}, 1, wanted, NULL),
                            wanted, max_size))
            size = wanted;
        check_stable(buffer, size, &address);
    }
    cm_buffer_decref(buffer);
    insist(cm_shutdown() == CM_OK && cm_configure("sim_memory", NULL) == CM_OK);
}

static void fuzz_settings(void)
{
    const char *const keys[] = {"backend",     "check",      " REPORT ", "device_cache",
                                "host_cache",  "sim_memory", "sim_seed", "copy_threads",
                                "sim_devices", NULL};
    const char *known = keys[take_byte() % (sizeof keys / sizeof keys[0])];
    char *text = strndup((const char *)input.next, (size_t)(input.end - input.next));
    const char *key = known ? known : text;
    insist(cm_shutdown() == CM_OK);
    const cm_status status = cm_configure(key, text);
    judge(status, false, true);
    if (status == CM_OK) {
        const cm_status started = cm_init();
        insist(started == CM_OK || (started == CM_ERROR_NO_DEVICE && key == keys[0]));
        insist(cm_configure(key, text) == CM_OK);
        insist(cm_shutdown() == CM_OK);
        insist(cm_configure(key, NULL) == CM_OK);
    }
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input.next = data;
    input.end = data + size;
    void (*const targets[])(void) = {fuzz_settings, fuzz_regions, fuzz_regions, fuzz_regions,
                                     fuzz_batches,  fuzz_batches, fuzz_columns, fuzz_stable};
    targets[take_byte() % (sizeof targets / sizeof targets[0])]();
    return 0;
}
