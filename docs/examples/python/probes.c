/* A Python extension that shares buffers with the package cmbuffer. */
#include <Python.h>

#include <cmbuffer.h>

static PyObject *raise_last_error(void)
{
    return PyErr_Format(PyExc_RuntimeError, "%s", cm_last_error());
}

static void end_capsule(PyObject *capsule)
{
    cm_buffer_decref(PyCapsule_GetPointer(capsule, "cm_buffer"));
}

/* An empty buffer of readings, which the capsule owns. */
static PyObject *make(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    cm_buffer *buffer;
    if (cm_buffer_create(0, &(cm_buffer_options){.name = "readings"}, &buffer) != CM_OK)
        return raise_last_error();
    PyObject *capsule = PyCapsule_New(buffer, "cm_buffer", end_capsule);
    if (!capsule)
        cm_buffer_decref(buffer);
    return capsule;
}

/* Appends the first double of `field` to `readings`, without leaving the device. */
static cm_status append_first(cm_buffer *readings, cm_buffer *field)
{
    size_t end = cm_buffer_size(readings), size = sizeof(double);
    cm_status status = cm_buffer_resize(readings, end + size, NULL);
    if (status != CM_OK)
        return status;
    status = cm_buffer_copy(readings, cm_range(end, size), field, cm_range(0, size), NULL);
    if (status != CM_OK)
        cm_buffer_resize(readings, end, NULL);
    return status;
}

static int to_buffer(PyObject *capsule, void *out)
{
    return (*(cm_buffer **)out = PyCapsule_GetPointer(capsule, "cm_buffer")) != NULL;
}

static PyObject *sample(PyObject *module, PyObject *arguments)
{
    (void)module;
    cm_buffer *readings, *field;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_buffer, &readings, to_buffer, &field))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread(); /* a call may wait */
    cm_status status = append_first(readings, field);
    PyEval_RestoreThread(thread);
    return status == CM_OK ? Py_NewRef(Py_None) : raise_last_error();
}

static PyObject *live_buffers(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyLong_FromUnsignedLongLong(cm_count(NULL, CM_COUNT_LIVE_BUFFERS));
}

PyMODINIT_FUNC PyInit_probes(void)
{
    static PyMethodDef methods[] = {{"make", make, METH_NOARGS, NULL},
                                    {"sample", sample, METH_VARARGS, NULL},
                                    {"live_buffers", live_buffers, METH_NOARGS, NULL},
                                    {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "probes", .m_methods = methods};
    return PyModule_Create(&module);
}
