/* Steps. Their body makes other random calls in each run, though its arguments stay the same. */
#include "world.h"

static const char arguments[] = "the same in every run";
static size_t body_calls;
static cm_status body_status;

/* A fault can meet the run only before the body, whose calls are judged one by one. */
static cm_status body(const void *received, cm_stream stream)
{
    if (body_calls++ == 0)
        call_end(CM_OK, __FILE__, __LINE__);
    require(stream == world.body_stream && memcmp(received, arguments, sizeof arguments) == 0,
            "the body got another stream or other arguments");
    world.in_body = true;
    for (size_t i = 1 + below(4); i > 0; i--)
        random_step();
    world.in_body = false;
    journal("the body returns");
    return body_status = one_in(8) ? CM_ERROR_UNSUPPORTED : CM_OK;
}

static void run_once(cm_step *step)
{
    world.body_stream = stream_for(pick_handle());
    journal("run the step, s%d", stream_number(world.body_stream));
    body_calls = 0;
    call_begin();
    const cm_status status = cm_step_run(step, arguments, sizeof arguments, world.body_stream);
    if (body_calls == 0)
        require(!call_end(status, __FILE__, __LINE__), "the body was not called");
    else
        require(body_calls == 1 && status == body_status, "%zu calls of the body gave %s",
                body_calls, cm_status_name(status));
}

void act_step(void)
{
    const cm_step_options options = {"model", one_in(2) ? CM_STEP_CONCURRENT : 0, {0}};
    cm_step *step = NULL;
    if (world.in_body)
        return;
    journal("make a step, flags %d", (int)options.flags);
    if (!CALL(cm_step_create(body, &options, &step))) {
        require(!step, "a failed call wrote its output");
        return;
    }
    for (size_t runs = 1 + below(4); runs > 0; runs--)
        run_once(step);
    journal("destroy the step");
    CALL((cm_step_destroy(step), CM_OK));
}
