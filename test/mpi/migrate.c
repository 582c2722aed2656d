/* Migration against a serial loop. The ranks form two groups, which work side by side, so one start
 * with 8 ranks tries every size up to that. Each rank can work out what all others hold. */
#include <cmbuffer.h>
#include <cmbuffer/mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : die(__LINE__, #condition))
#define CHECK(call) EXPECT((call) == CM_OK)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    COLUMNS = 4,
    MOST_RECORDS = 40000
};

static const size_t record_sizes[COLUMNS] = {8, 3, 24, 4};

static MPI_Comm group;
static int rank, size;
static cm_stream stream;

typedef enum pattern {
    NOTHING,
    FEW,
    EVERYTHING,
    ALL_DROPPED,
    TO_FIRST,
    PATTERNS
} pattern;

typedef struct trial {
    pattern pattern;
    size_t most; /* records of a rank */
    bool is_among;
    uint64_t seed;

    cm_column columns[COLUMNS];
    cm_buffer *destinations;
    int neighbours[5];
    size_t neighbour_count;
} trial;

__attribute__((noreturn)) static void die(int line, const char *condition)
{
    fprintf(stderr, "%s:%d: rank %d of %d expected %s; the last error is: %s\n", __FILE__, line,
            rank, size, condition, cm_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static bool on_gpu(void)
{
    return strcmp(cm_backend_name(), "cuda") == 0;
}

static uint64_t noise(uint64_t key)
{
    for (int round = 0; round < 3; round++)
        key = (key ^ key >> 31) * 0x9e3779b97f4a7c15U + 1;
    return key >> 16;
}

static uint64_t id_of(const trial *test, int owner, size_t record)
{
    return test->seed << 40 | (uint64_t)owner << 32 | record;
}

static uint8_t byte_of(uint64_t id, size_t column, size_t byte)
{
    return (uint8_t)(noise(id + (column << 60)) >> byte);
}

static size_t records_of(const trial *test, int owner)
{
    bool is_empty = test->seed > 0 && (test->seed + (uint64_t)owner) % 4 == 0;
    return is_empty ? 0 : test->most - noise(id_of(test, owner, 0)) % (test->most / 8 + 1);
}

static int destination_of(const trial *test, int owner, size_t record)
{
    uint64_t random = noise(id_of(test, owner, record));
    if (test->pattern == NOTHING || (test->pattern == FEW && random % 10 > 0))
        return owner;
    if (test->pattern == ALL_DROPPED || (test->pattern == FEW && random % 70 == 0))
        return -1;
    if (test->pattern == TO_FIRST)
        return test->is_among && owner > 1 ? owner - 1 : 0;
    int other = (int)(random / 70 % 1000);
    if (test->is_among)
        return (owner + (other % 2 ? 1 : size - 1)) % size;
    return size > 1 ? (owner + 1 + other % (size - 1)) % size : owner;
}

static void begin(trial *test)
{
    static uint8_t bytes[MOST_RECORDS * 24];
    static int32_t destinations[MOST_RECORDS];
    size_t records = records_of(test, rank);
    for (size_t c = 0; c < COLUMNS; c++) {
        size_t width = record_sizes[c];
        for (size_t i = 0; i < records * width; i++)
            bytes[i] = byte_of(id_of(test, rank, i / width), c, i % width);
        cm_buffer_options options = {.flags = c == 1 ? CM_BUFFER_LAZY_DEVICE : 0};
        test->columns[c].record_size = width;
        CHECK(cm_buffer_create(records * width, &options, &test->columns[c].buffer));
        CHECK(cm_buffer_write(test->columns[c].buffer, cm_all(), bytes, stream));
    }
    for (size_t i = 0; i < records; i++)
        destinations[i] = destination_of(test, rank, i);
    CHECK(cm_buffer_create(records * sizeof(int32_t), NULL, &test->destinations));
    CHECK(cm_buffer_write(test->destinations, cm_all(), destinations, stream));

    int up = (rank + 1) % size, down = (rank + size - 1) % size;
    memcpy(test->neighbours, (int[]){up, down, rank, MPI_PROC_NULL, up}, sizeof test->neighbours);
    test->neighbour_count = test->seed % 2 ? 5 : 2;
}

static cm_status migrate(const trial *test, size_t count)
{
    if (!test->is_among)
        return cm_columns_migrate(group, test->columns, count, test->destinations, stream);
    return cm_columns_migrate_among(group, test->neighbours, test->neighbour_count, test->columns,
                                    count, test->destinations, stream);
}

static void expect_records(const trial *test, const uint64_t *ids, size_t records)
{
    static uint8_t bytes[8 * MOST_RECORDS * 24];
    for (size_t c = 0; c < COLUMNS; c++) {
        size_t width = record_sizes[c];
        EXPECT(cm_buffer_size(test->columns[c].buffer) == records * width);
        CHECK(cm_buffer_read(test->columns[c].buffer, cm_all(), bytes, stream));
        for (size_t i = 0; i < records * width; i++)
            EXPECT(bytes[i] == byte_of(ids[i / width], c, i % width));
    }
}

static void expect_result(const trial *test, bool has_moved)
{
    static uint64_t ids[8 * MOST_RECORDS];
    size_t old = records_of(test, rank), records = 0;
    for (size_t i = 0; i < old; i++) {
        ids[i] = id_of(test, rank, i);
        records += !has_moved || destination_of(test, rank, i) == rank;
    }
    size_t survivor = records;
    for (int to = -1; has_moved && to < size; to++)
        for (size_t i = 0; to != rank && i < records; i++) {
            if (destination_of(test, rank, i) != to)
                continue;
            while (destination_of(test, rank, survivor) != rank)
                survivor++;
            ids[i] = ids[survivor++];
        }
    for (int from = 0; has_moved && from < size; from++)
        for (size_t i = 0, end = from == rank ? 0 : records_of(test, from); i < end; i++)
            if (destination_of(test, from, i) == rank)
                ids[records++] = id_of(test, from, i);
    expect_records(test, ids, records);
}

static void end(const trial *test, bool has_moved)
{
    static int32_t destinations[MOST_RECORDS];
    expect_result(test, has_moved);
    CHECK(cm_buffer_read(test->destinations, cm_all(), destinations, stream));
    for (size_t i = 0; i < records_of(test, rank); i++)
        EXPECT(destinations[i] == destination_of(test, rank, i));
    cm_buffer_decref(test->destinations);
    for (size_t c = 0; c < COLUMNS; c++)
        cm_buffer_decref(test->columns[c].buffer);
}

static void try_patterns(uint64_t seed)
{
    for (pattern each = 0; each < PATTERNS; each++) {
        size_t most = each == FEW ? MOST_RECORDS : each == EVERYTHING ? 3000 : 200;
        trial test = {each, most, (seed + each) % 2, .seed = 1 + noise(seed + each) % 1000};
        begin(&test);
        CHECK(migrate(&test, COLUMNS));
        end(&test, true);
    }
}

static void expect_refusal(const trial *test, size_t count, cm_status status, const char *message)
{
    EXPECT(migrate(test, count) == status);
    EXPECT(strstr(cm_last_error(), "cm_columns_migrate") == cm_last_error());
    EXPECT(strstr(cm_last_error(), message));
    expect_result(test, false);
}

static void try_destination(const trial *test, int32_t bad, const char *message)
{
    cm_region seventh = cm_range(7 * sizeof bad, sizeof bad);
    int32_t good = destination_of(test, rank, 7);
    CHECK(cm_buffer_write(test->destinations, seventh, rank == 0 ? &bad : &good, stream));
    expect_refusal(test, COLUMNS, CM_ERROR_RANGE, message);
    CHECK(cm_buffer_write(test->destinations, seventh, &good, stream));
}

static void try_neighbours(const trial *test)
{
    trial bad = *test;
    bad.neighbours[2] = size;
    bad.neighbour_count = rank == 0 ? 3 : 2;
    expect_refusal(&bad, COLUMNS, CM_ERROR_RANGE, "neighbours[2]");
    if (size < 4)
        return;
    bad.neighbours[2] = 2;
    expect_refusal(&bad, COLUMNS, CM_ERROR_INVALID, "does not name it in turn");
    try_destination(test, 2, "destinations[7] is 2, which is no neighbour");
    bad = *test;
    bad.is_among = rank > 0;
    expect_refusal(&bad, COLUMNS, CM_ERROR_INVALID, "the ranks differ");
}

static void try_refusals(bool is_among)
{
    trial test = {FEW, 500, .is_among = is_among};
    begin(&test);
    try_destination(&test, size, "destinations[7]");
    try_destination(&test, -2, "destinations[7] is -2");
    if (is_among)
        try_neighbours(&test);
    if (size > 1)
        expect_refusal(&test, COLUMNS - (rank == 1), CM_ERROR_INVALID, "the ranks differ");

    bool is_culprit = rank == size - 1;
    trial bad = test;
    bad.destinations = is_culprit ? NULL : test.destinations;
    expect_refusal(&bad, COLUMNS, CM_ERROR_INVALID, "destinations is NULL");
    bad = test;
    bad.columns[2].record_size = is_culprit ? 0 : record_sizes[2];
    expect_refusal(&bad, COLUMNS, CM_ERROR_INVALID, "columns[2]");

    /* Only the remove refuses this, so the other ranks must undo theirs. */
    cm_access open = {0};
    if (is_culprit)
        CHECK(cm_buffer_acquire_host(test.columns[0].buffer, cm_range(0, 8), CM_READ, &open));
    expect_refusal(&test, COLUMNS, CM_ERROR_BUSY, "columns[0]");
    CHECK(cm_release(&open));
    CHECK(migrate(&test, COLUMNS));
    end(&test, true);
}

/* Each allocation and launch of the first rank fails in turn. Only a failure of its device may
 * cost it records, or go unseen by the others. */
static void try_failures(pattern moves)
{
    for (int nth = 1, is_reached = true; is_reached; nth++) {
        trial test = {moves, 100, .is_among = moves == FEW};
        begin(&test);
        cm_sim_fail(rank == 0 ? (uint64_t)nth : 0, false);
        int status = migrate(&test, COLUMNS), first[2] = {status, cm_sim_failed()};
        cm_sim_fail(0, false);
        MPI_Bcast(first, 2, MPI_INT, 0, group);
        is_reached = first[1];
        EXPECT(status == first[0] || first[0] == CM_ERROR_DEVICE);
        if (rank > 0 || status != CM_ERROR_DEVICE) {
            end(&test, status == CM_OK);
        } else {
            cm_buffer_decref(test.destinations);
            for (size_t c = 0; c < COLUMNS; c++)
                cm_buffer_decref(test.columns[c].buffer);
        }
    }
}

/* With `mpi_self`, neighbours 1 and 2 of a lone rank are that rank. Record 0 goes to the second,
 * the last one stays, and the others go to the first. */
static void try_itself(size_t records, size_t record_size)
{
    cm_column column = {NULL, record_size};
    cm_buffer *destinations;
    CHECK(cm_buffer_create(records * record_size, NULL, &column.buffer));
    CHECK(cm_buffer_create(records * sizeof(int32_t), NULL, &destinations));
    for (size_t i = 0; i < records; i++) {
        int32_t to = i == 0 ? 2 : i + 1 < records;
        CHECK(cm_buffer_write(destinations, cm_range(i * sizeof to, sizeof to), &to, stream));
        CHECK(cm_buffer_fill(column.buffer, cm_range(i * record_size, record_size), &i, sizeof i,
                             stream));
    }
    CHECK(cm_columns_migrate_among(group, (int[]){2, 1}, 2, &column, 1, destinations, stream));
    EXPECT(cm_buffer_size(column.buffer) == records * record_size);
    for (size_t i = 0, ends[2]; i < records; i++) {
        cm_region both = cm_rect(i * record_size, sizeof i, 2, record_size - sizeof i);
        CHECK(cm_buffer_read(column.buffer, both, ends, stream));
        EXPECT(ends[0] == (i == 0 ? records - 1 : i % (records - 1)) && ends[1] == ends[0]);
    }
    cm_buffer_decref(destinations);
    cm_buffer_decref(column.buffer);
}

/* Starts the library with a setting, on the group that has this `colour`. */
static void start(int colour, const char *key, const char *value)
{
    CHECK(cm_configure(key, value));
    CHECK(cm_stream_create_non_blocking(CM_CURRENT_DEVICE, &stream));
    MPI_Comm_split(MPI_COMM_WORLD, colour, 0, &group);
    MPI_Comm_rank(group, &rank);
    MPI_Comm_size(group, &size);
}

static void stop(const char *key)
{
    MPI_Comm_free(&group);
    CHECK(cm_stream_destroy(stream));
    CHECK(cm_shutdown());
    CHECK(cm_configure(key, NULL));
}

static void try_all(int world_rank, int world_size, bool is_simulated)
{
    /* A real device may only be given to MPI if the environment says so. */
    const char *const settings[][2] = {{"mpi_way", "pinned"},
                                       {"check", "1"},
                                       {"device_budget", is_simulated ? "1500KB" : "8MB"},
                                       {"mpi_way", is_simulated ? "device" : NULL},
                                       {"check", "0"}};
    for (int round = 0; round < (int)COUNT_OF(settings); round++) {
        const char *key = settings[round][0];
        start(world_rank < round % (world_size / 2 + 1), key, settings[round][1]);
        try_patterns((uint64_t)round);
        if (round == 1 || round == 4)
            try_refusals(round == 4);
        stop(key);
    }
    start(world_rank / 2, "check", "0");
    if (is_simulated && world_rank < 2) {
        try_failures(FEW);
        try_failures(TO_FIRST);
    }
    stop("check");
}

int main(int argc, char **argv)
{
    CHECK(cm_init());
    bool is_simulated = !on_gpu(), is_huge = argc > 1 && strcmp(argv[1], "huge") == 0;
    int provided, world_rank, world_size;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    EXPECT(world_size <= 8);
    CHECK(cm_shutdown());
    if (!is_huge)
        try_all(world_rank, world_size, is_simulated);
    start(world_rank, "mpi_self", "1");
    try_itself(35, is_huge ? (size_t)64 << 20 : 4096);
    stop("mpi_self");
    MPI_Finalize();
    return 0;
}
