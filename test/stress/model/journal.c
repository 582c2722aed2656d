/* The last calls, for the message of a failure. */
#include "world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static char lines[60][320];
static size_t line_count;

void journal_clear(void)
{
    line_count = 0;
}

void journal(const char *format, ...)
{
    char *line = lines[line_count++ % COUNT_OF(lines)];
    int used = snprintf(line, sizeof lines[0], "%5zu  ", world.step);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, sizeof lines[0] - (size_t)used, format, arguments);
    va_end(arguments);
    if (getenv("MODEL_TRACE"))
        fprintf(stderr, "%s\n", line);
}

void journal_print(void)
{
    cm_sim_fail(0, false);
    for (size_t i = line_count - smaller(line_count, COUNT_OF(lines)); i < line_count; i++)
        fprintf(stderr, "%s\n", lines[i % COUNT_OF(lines)]);
    fprintf(stderr,
            "Step %zu. Repeat with MODEL_SEED=%" PRIu64 "; MODEL_TRACE=1 shows all calls.\n",
            world.step, world.plan.seed);
}
