/* Compares a list with an outline of what it held before. controlplane/contract/values/copies.py
 * writes the outlines, and compares with Python's `==` from wherever this stops.
 *
 * An outline is a row of words:
 *   a list         `size << 2 | LIST`, then its items
 *   a dict         `size << 2 | DICT`, a word for its version, then its keys and items in order
 *   anything else  its address, which is even, and is only ever compared, never followed
 * Nothing here runs Python code, so no object changes meanwhile.
 */
#include <Python.h>
#include <stdint.h>

#if defined(Py_GIL_DISABLED) || defined(PYPY_VERSION)
#error "This relies on CPython's objects and its GIL."
#endif

enum { DICT = 1, LIST = 3, DEEPEST = 64 };

typedef uint64_t word;

/* Until Python 3.14, every dict and every change to one gets a new version (PEP 509). 0 is none.
 * A split table holds an object's attributes, which may change behind the dict's back. */
static inline word version(PyDictObject *dict)
{
#if PY_VERSION_HEX < 0x030E0000
    _Py_COMP_DIAG_PUSH
    _Py_COMP_DIAG_IGNORE_DEPR_DECLS
    return dict->ma_values ? 0 : dict->ma_version_tag;
    _Py_COMP_DIAG_POP
#else
    return 0;
#endif
}

static word *after_parts(PyObject *value, word *at, word *end, int depth);

/* Where the outline goes on after `value`, or NULL if it differs. */
static inline word *after(PyObject *value, word *at, word *end, int depth)
{
    if (at == NULL || at == end)
        return NULL;
    if (*at % 2 == 0)
        return *at == (uintptr_t)value ? at + 1 : NULL;
    if (PyDict_CheckExact(value)) {
        Py_ssize_t size = PyDict_GET_SIZE(value), least = 2 + 2 * size;
        if (*at != ((word)size << 2 | DICT) || end - at < least)
            return NULL;
        if (at[1] && at[1] == version((PyDictObject *)value))
            return at + least;
    } else if (!PyList_CheckExact(value) || *at != ((word)PyList_GET_SIZE(value) << 2 | LIST)) {
        return NULL;
    }
    return depth < DEEPEST ? after_parts(value, at, end, depth + 1) : NULL;
}

static word *after_parts(PyObject *value, word *start, word *end, int depth)
{
    Py_ssize_t position = 0;
    PyObject *key, *item;

    if (PyList_CheckExact(value)) {
        word *at = start + 1;
        while (at && position < PyList_GET_SIZE(value))
            at = after(PyList_GET_ITEM(value, position++), at, end, depth);
        return at;
    }
    word *at = start + 2;
    int is_flat = 1;  /* a version says nothing of the dicts and lists inside */
    while (at && PyDict_Next(value, &position, &key, &item)) {
        is_flat &= !PyDict_CheckExact(item) && !PyList_CheckExact(item);
        at = after(item, after(key, at, end, depth), end, depth);
    }
    if (at && is_flat)
        start[1] = version((PyDictObject *)value);
    return at;
}

static PyObject *untouched(PyObject *module, PyObject *arguments)
{
    PyObject *items;
    Py_buffer outline;

    if (!PyArg_ParseTuple(arguments, "O!w*", &PyList_Type, &items, &outline))
        return NULL;
    Py_ssize_t count = 0, size = PyList_GET_SIZE(items);
    word *at = outline.buf, *end = at + outline.len / sizeof *at;
    while (count < size && (at = after(PyList_GET_ITEM(items, count), at, end, 0)))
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
