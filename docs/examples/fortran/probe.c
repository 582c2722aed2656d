/* The C module of a mixed program: it keeps a reference to a field that Fortran makes. */
#include <cmbuffer.h>

static cm_buffer *field;

void probe_attach(cm_buffer *shared)
{
    field = cm_buffer_incref(shared);
}

/* Sets the first `count` values, on the device. */
cm_status probe_heat(size_t count, double temperature)
{
    return cm_buffer_fill(field, cm_range(0, count * sizeof temperature), &temperature,
                          sizeof temperature, NULL);
}

cm_status probe_sample(size_t index, double *temperature)
{
    return cm_buffer_read(field, cm_range(index * sizeof *temperature, sizeof *temperature),
                          temperature, NULL);
}

void probe_detach(void)
{
    cm_buffer_decref(field);
    field = NULL;
}
