/* Columns beside plain arrays that hold what they should. */
#ifndef TEST_COLUMNS_SET_H
#define TEST_COLUMNS_SET_H

#include <suite.h>

enum {
    MOST_COLUMNS = 80
};

typedef struct column_set {
    cm_column columns[MOST_COLUMNS];
    uint8_t *expected[MOST_COLUMNS];
    size_t count, records;
} column_set;

/* Adds `buffer`, and fills it with noise. */
cm_buffer *add_column(column_set *set, cm_buffer *buffer, size_t record_size, placement where);
cm_buffer *add_new_column(column_set *set, size_t record_size, uint32_t flags, placement where);

/* Columns of doubles, on the device. */
column_set new_doubles(size_t count, size_t records);

typedef enum list_form {
    NARROW_ON_HOST,
    WIDE_ON_HOST_FROM_1,
    NARROW_IN_BUFFER_FROM_1,
    WIDE_IN_BUFFER,
    LIST_FORMS
} list_form;

cm_region new_list(const int64_t *records, size_t rows, list_form form);

/* `rows` seeded picks from `records` records, in which none repeats before all have been picked. */
int64_t *new_picks(size_t rows, size_t records);

/* These change only what is expected. */
void expect_select(column_set *set, const int64_t *records, size_t rows);
void expect_remove(column_set *set, const int64_t *records, size_t rows);

/* These make the call too. */
void select_picks(column_set *set, size_t rows, list_form form, cm_stream stream);
void remove_picks(column_set *set, size_t rows, list_form form, cm_stream stream);

void assert_sizes(const column_set *set);
void assert_columns(const column_set *set);

#endif
