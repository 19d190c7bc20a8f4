/* Compares a list with an outline of what it held before. controlplane/contract/values/copies.py
 * writes the outlines, and gets the same answers from Python's `==` where this is not built.
 *
 * An outline is a row of words. A dict or a list is one odd word, `size << 2 | kind`, and then its
 * keys and items in order. Anything else is its address, which is even. An address is only ever
 * compared, never followed, and nothing here runs Python code, so no object changes meanwhile.
 */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>

enum { DICT = 1, LIST = 3, DEEPEST = 64 };

typedef const uint64_t *words;

/* Where the outline goes on after `value`, or NULL if it differs. */
static words after_container(PyObject *value, words at, words end, int depth);

static inline words after(PyObject *value, words at, words end, int depth)
{
    if (at == NULL || at == end)
        return NULL;
    if (*at & 1)
        return depth < DEEPEST ? after_container(value, at, end, depth + 1) : NULL;
    return *at == (uintptr_t)value ? at + 1 : NULL;
}

static words after_container(PyObject *value, words at, words end, int depth)
{
    uint64_t kind = *at & 3, size = *at >> 2;
    Py_ssize_t position = 0;
    PyObject *key, *item;

    at++;
    if (kind == DICT) {
        if (!PyDict_CheckExact(value) || (uint64_t)PyDict_Size(value) != size)
            return NULL;
        while (at && size-- && PyDict_Next(value, &position, &key, &item))
            at = after(item, after(key, at, end, depth), end, depth);
    } else {
        if (!PyList_CheckExact(value) || (uint64_t)PyList_Size(value) != size)
            return NULL;
        while (at && size--)
            at = after(PyList_GetItem(value, position++), at, end, depth);
    }
    return at;
}

static PyObject *untouched(PyObject *module, PyObject *arguments)
{
    PyObject *items;
    Py_buffer outline;

    if (!PyArg_ParseTuple(arguments, "O!y*", &PyList_Type, &items, &outline))
        return NULL;
    Py_ssize_t count = 0, size = PyList_Size(items);
    words at = outline.buf, end = at + outline.len / sizeof *at;
    while (count < size && (at = after(PyList_GetItem(items, count), at, end, 0)))
        count++;
    PyBuffer_Release(&outline);
    return PyLong_FromSsize_t(count);
}

static PyMethodDef functions[] = {
    {"untouched", untouched, METH_VARARGS, "How many leading items are as the outline has them."},
    {NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "_controlplane_speedups",
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__controlplane_speedups(void)
{
    return PyModuleDef_Init(&definition);
}
