#include "steps.h"

int main(void)
{
    start_or_skip();
    cm_stream stream;
    CHECK(cm_stream_create(CM_CURRENT_DEVICE, &stream));
    heat_a_rod(stream);
    split_at_an_exchange(stream);
    pad_particles(stream);
    CHECK(cm_stream_destroy(stream));
    puts("every step gave the right result");
    return 0;
}
