/* The Python face of the scanner. scanner.py describes the methods, and store/args.py `pick`. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "scan_args.h"
#include "scan_columns.h"

#define MAX_FIELDS (MAX_ARG_KEYS + 9)

typedef struct {
    PyObject_HEAD
    PyObject *data;
    Scanner *scanner;
} ScannerObject;

static int add_key(Scanner *s, PyObject *description) {
    ArgKey *key = &s->keys[s->key_count];
    const char *text;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(description, "s#ip", &text, &size, &key->column, &key->is_text)) return 0;
    if (size >= MAX_KEY_SIZE || key->column < 0 || key->column >= MAX_ARG_KEYS)
        return PyErr_SetString(PyExc_ValueError, "an argument's key or column is too large"), 0;
    memcpy(key->text, text, (size_t)size);
    key->next = s->first_key[size];
    s->first_key[size] = ++s->key_count;
    if (key->column >= s->arg_columns) s->arg_columns = key->column + 1;
    return 1;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *data, *keys;
    if (!PyArg_ParseTuple(arguments, "SO!", &data, &PyTuple_Type, &keys)) return NULL;
    if (PyBytes_Size(data) > INT32_MAX || PyTuple_Size(keys) > MAX_ARG_KEYS)
        return PyErr_Format(PyExc_ValueError, "too many bytes or argument keys");
    ScannerObject *self = (ScannerObject *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->data = Py_NewRef(data);
    Scanner *s = self->scanner = calloc(1, sizeof *s);
    int ready = s != NULL;
    for (Py_ssize_t i = 0; ready && i < PyTuple_Size(keys); i++)
        ready = add_key(s, PyTuple_GetItem(keys, i));
    if (!ready) {
        Py_DECREF(self);
        return s ? NULL : PyErr_NoMemory();
    }
    s->data = (Cursor)PyBytes_AsString(data);
    s->end = s->data + PyBytes_Size(data);
    s->row_size = sizeof(Row) + (size_t)s->arg_columns * sizeof(int64_t);
    return (PyObject *)self;
}

static void destroy(PyObject *object) {
    ScannerObject *self = (ScannerObject *)object;
    PyObject *type = (PyObject *)Py_TYPE(object);
    if (self->scanner) free_scanner(self->scanner);
    Py_XDECREF(self->data);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *scan(PyObject *self, PyObject *arguments) {
    Scanner *s = ((ScannerObject *)self)->scanner;
    Py_ssize_t position, stop;
    if (!PyArg_ParseTuple(arguments, "nn", &position, &stop)) return NULL;
    if (position < 0 || stop < 0 || position > s->end - s->data || stop > s->end - s->data)
        return PyErr_Format(PyExc_IndexError, "the range lies outside the data");
    Py_BEGIN_ALLOW_THREADS
    position = scan_events(s, s->data + position, s->data + stop) - s->data;
    Py_END_ALLOW_THREADS
    return PyLong_FromSsize_t(position);
}

static PyObject *intern_text(PyObject *self, PyObject *arguments) {
    const char *text;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &text, &size)) return NULL;
    int32_t number = intern(&((ScannerObject *)self)->scanner->strings, (Cursor)text, (size_t)size);
    return number < 0 ? PyErr_NoMemory() : PyLong_FromLong(number);
}

static PyObject *add_row(PyObject *self, PyObject *arguments) {
    Scanner *s = ((ScannerObject *)self)->scanner;
    const char *given, *args;
    Py_ssize_t given_size, args_size;
    if (!PyArg_ParseTuple(arguments, "y#y#", &given, &given_size, &args, &args_size)) return NULL;
    if ((size_t)given_size != s->row_size || (uint8_t)given[offsetof(Row, phase)] >= PHASES)
        return PyErr_Format(PyExc_ValueError, "that is no row");
    Row *row = reserve_row(s);
    int32_t args_template = add_template(s, (Cursor)args, (size_t)args_size, NULL, 0);
    if (!row || args_template < 0) return PyErr_NoMemory();
    memcpy(row, given, s->row_size);
    note_args(s, row);
    commit_row(s, row, args_template, NULL);
    return PyLong_FromLong(row->record);
}

static PyObject *has_arg(PyObject *self, PyObject *arguments) {
    unsigned char column;
    if (!PyArg_ParseTuple(arguments, "b", &column)) return NULL;
    return PyBool_FromLong(column < MAX_ARG_KEYS && ((ScannerObject *)self)->scanner->found_args >> column & 1);
}

/* Sets the field, and returns the bytearray that it is to be copied into. */
static PyObject *new_column(const Scanner *s, PyObject *description, size_t rows, Field *field) {
    Py_ssize_t offset, size;
    if (!PyArg_Parse(description, "(nn)", &offset, &size)) return NULL;
    if ((size != 1 && size != 4 && size != 8) || offset < 0 || offset > (Py_ssize_t)s->row_size - size)
        return PyErr_Format(PyExc_ValueError, "the field lies outside a row");
    PyObject *column = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)rows * size);
    if (column) *field = (Field){(size_t)offset, (size_t)size, (unsigned char *)PyByteArray_AsString(column)};
    return column;
}

static PyObject *columns(PyObject *self, PyObject *arguments) {
    const Scanner *s = ((ScannerObject *)self)->scanner;
    const unsigned char *is_chosen;
    Py_ssize_t phases;
    PyObject *wanted;
    Field fields[MAX_FIELDS];
    if (!PyArg_ParseTuple(arguments, "y#O!", &is_chosen, &phases, &PyList_Type, &wanted)) return NULL;
    Py_ssize_t count = PyList_Size(wanted);
    if (phases != PHASES || count > MAX_FIELDS)
        return PyErr_Format(PyExc_ValueError, "the wrong number of phases or fields");
    size_t rows = count_rows(s, is_chosen);
    PyObject *result = PyList_New(count);
    for (Py_ssize_t i = 0; result && i < count; i++) {
        PyObject *column = new_column(s, PyList_GetItem(wanted, i), rows, &fields[i]);
        if (!column || PyList_SetItem(result, i, column)) Py_CLEAR(result);
    }
    if (!result || !rows) return result;
    Py_BEGIN_ALLOW_THREADS
    copy_fields(s, is_chosen, fields, (size_t)count);
    Py_END_ALLOW_THREADS
    return result;
}

static PyObject *fail_on_block(void) { return PyErr_Format(PyExc_ValueError, "the block of args is damaged, or memory ran out"); }

static PyObject *pick(PyObject *self, PyObject *wanted) {
    Scanner *s = ((ScannerObject *)self)->scanner;
    char *records;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(wanted, &records, &size)) return NULL;
    size_t count = (size_t)size / sizeof(int32_t);
    size_t picked_size = count * (1 + (size_t)s->arg_columns) * sizeof(int64_t);
    PyObject *picked = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)picked_size);
    if (!picked) return NULL;
    int64_t *out = (int64_t *)PyByteArray_AsString(picked);
    BlockReader reader;
    int is_done;
    Py_BEGIN_ALLOW_THREADS
    is_done = open_block(&reader, s->data, s->end) &&
              pick_args(s, &reader, (const int32_t *)records, count, out);
    Py_END_ALLOW_THREADS
    close_block(&reader);
    if (is_done) return picked;
    Py_DECREF(picked);
    return fail_on_block();
}

/* (block, ascending records as int32) -> their texts, each followed by a NUL byte. */
static PyObject *expand(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *block;
    const char *records;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "Sy#", &block, &records, &size)) return NULL;
    Cursor data = (Cursor)PyBytes_AsString(block), end = data + PyBytes_Size(block);
    BlockReader reader;
    Buffer texts = {0};
    int is_done;
    Py_BEGIN_ALLOW_THREADS
    is_done = open_block(&reader, data, end) &&
              expand_records(&reader, (const int32_t *)records, (size_t)size / sizeof(int32_t), &texts);
    Py_END_ALLOW_THREADS
    PyObject *result =
        is_done ? PyBytes_FromStringAndSize((const char *)texts.bytes, (Py_ssize_t)texts.size) : fail_on_block();
    close_block(&reader), free(texts.bytes);
    return result;
}

static PyObject *copy_of(const Buffer *buffer) {
    return PyByteArray_FromStringAndSize((const char *)buffer->bytes, (Py_ssize_t)buffer->size);
}

static PyObject *finish(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    Scanner *s = ((ScannerObject *)self)->scanner;
    PyObject *strings = PyList_New((Py_ssize_t)s->strings.count);
    for (size_t i = 0; strings && i < s->strings.count; i++) {
        const Entry *entry = (Entry *)s->strings.entries.bytes + i;
        PyObject *text = PyUnicode_DecodeUTF8((const char *)s->strings.text.bytes + entry->offset,
                                              (Py_ssize_t)entry->size, NULL);
        if (!text || PyList_SetItem(strings, (Py_ssize_t)i, text)) Py_CLEAR(strings);
    }
    if (!strings) return NULL;
    PyObject *block = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)write_block(&s->args, NULL));
    if (block) write_block(&s->args, (unsigned char *)PyBytes_AsString(block));
    return Py_BuildValue("nNNN", (Py_ssize_t)s->records, block, copy_of(&s->readings), strings);
}

static PyMethodDef methods[] = {
    {"scan", scan, METH_VARARGS, NULL},
    {"intern", intern_text, METH_VARARGS, NULL},
    {"add_row", add_row, METH_VARARGS, NULL},
    {"has_arg", has_arg, METH_VARARGS, NULL},
    {"columns", columns, METH_VARARGS, NULL},
    {"pick", pick, METH_O, NULL},
    {"finish", finish, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)create}, {Py_tp_dealloc, (void *)destroy}, {Py_tp_methods, methods}, {0, NULL},
};

static PyType_Spec spec = {"tb_plugin.backend.readers.chrome._scanner.Scanner", sizeof(ScannerObject),
                           0, Py_TPFLAGS_DEFAULT, slots};

static PyMethodDef functions[] = {{"expand", expand, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_scanner", .m_methods = functions};

PyMODINIT_FUNC PyInit__scanner(void) {
    PyObject *module = PyModule_Create(&definition);
    PyObject *type = module ? PyType_FromSpec(&spec) : NULL;
    if (!type || PyModule_AddObjectRef(module, "Scanner", type)) Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
