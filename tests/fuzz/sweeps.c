/* A libFuzzer target for the sampler's C code, inside a Python of its own. Whatever columns a
 * function is given, it must return or raise, with no memory error. The tests check its results. */
#include "../../tb_plugin/sampler/_sweeps.c"

#include <assert.h>

/* A column is b, i or q for 1, 4 or 8 bytes a row, and then 0, 1 or 2 for which of three lengths
 * it has, + for one more than the first, or p for a pyramid over it. An n is a small number. */
static const char *const signatures[][2] = {
    {"nest_rows", "i0 q0 q0 b0 n"},
    {"nest_rows", "i0 q0 q0 b0 n b0"},
    {"combine_sets", "q0 q+ q1 q2 n"},
    {"unite_ordered", "q0 q0"},
    {"walk_forest", "i0"},
    {"sum_subtrees", "i0 i0 q0"},
    {"mark_outermost", "i0 i0 i0 n"},
    {"find_positions", "i0 i1"},
    {"total_trees", "i0 i0 i0 i1 q0 q2 n n n"},
    {"count_edges", "q0 q1"},
    {"sum_groups", "i0 q0 n"},
    {"argmax_groups", "i0 q0 n"},
    {"number_paths", "i0 i0"},
    {"partition", "i0"},
    {"order_intervals", "i0 q0 q0 b0"},
    {"first_rows", "q0 q1"},
    {"largest_rows", "q0 qp ip q1 q1"},
    {"sample_lane", "q0 q0 qp ip q+ q1 n n n"},
    {"mark_numbers", "i0 b1"},
    {"take_rows", "q0 n i1 n q2 n"},
    {"order_nodes", "q+ i1 b1"},
    {"longest_paths", "i0 i1 i1 q1 q2 b1"},
    {"trace_back", "i0 i1 n"},
    {"find_marked", "i0 b1 i0"},
    {"climb_marked", "i0 i1 i1 b2 n n"},
    {"rank_codes", "i0 n i0"},
};
enum { SIGNATURES = sizeof signatures / sizeof *signatures };

static const uint8_t *input, *input_end;
static PyObject *sweeps;

static int next_byte(void) { return input < input_end ? *input++ : 0; }

/* Mostly a valid row of a short column. */
static int64_t next_number(void) {
    int byte = next_byte();
    return byte < 240 ? byte % 48 : byte < 252 ? 239 - byte : (byte - 253) * 70000 - 1;
}

static PyObject *new_column(int item_size, Py_ssize_t rows) {
    if (next_byte() == 255) rows = next_byte() % 48;
    PyObject *column = PyBytes_FromStringAndSize(NULL, rows * item_size);
    char *out = PyBytes_AsString(column);
    for (Py_ssize_t row = 0; row < rows; row++)
        if (item_size == 8) ((int64_t *)out)[row] = next_number();
        else if (item_size == 4) ((int32_t *)out)[row] = (int32_t)next_number();
        else out[row] = (char)next_number();
    return column;
}

static PyObject *new_arguments(const char *signature) {
    Py_ssize_t lengths[3], blocks = 0;
    for (int i = 0; i < 3; i++) lengths[i] = next_byte() % 48;
    for (Py_ssize_t size = lengths[0] >> FIRST_STORED_HEIGHT; size; size /= 2) blocks += size;
    PyObject *list = PyList_New(0);
    for (const char *at = signature; at; at = strchr(at, ' ') ? strchr(at, ' ') + 1 : NULL) {
        PyObject *argument;
        if (*at == 'n') argument = PyLong_FromLongLong(next_number());
        else
            argument = new_column(*at == 'q' ? 8 : *at == 'i' ? 4 : 1,
                                  at[1] == 'p' ? blocks : at[1] == '+' ? lengths[0] + 1 : lengths[at[1] - '0']);
        PyList_Append(list, argument);
        Py_DECREF(argument);
    }
    PyObject *arguments = PyList_AsTuple(list);
    Py_DECREF(list);
    return arguments;
}

int LLVMFuzzerInitialize(int *Py_UNUSED(count), char ***Py_UNUSED(words)) {
    setenv("PYTHONMALLOC", "malloc", 1); /* so that the sanitizer knows each object's size */
    Py_InitializeEx(0);
    sweeps = PyInit__sweeps();
    for (const PyMethodDef *function = functions; function->ml_name; function++) {
        int is_listed = strstr(function->ml_name, "_map") != NULL; /* those take no columns */
        for (int i = 0; i < SIGNATURES; i++) is_listed |= !strcmp(function->ml_name, signatures[i][0]);
        assert(is_listed);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input = data, input_end = data + size;
    const char *const *chosen = signatures[next_byte() % SIGNATURES];
    PyObject *function = PyObject_GetAttrString(sweeps, chosen[0]), *arguments = new_arguments(chosen[1]);
    PyObject *result = PyObject_Call(function, arguments, NULL);
    assert(result || PyErr_ExceptionMatches(PyExc_ValueError) || PyErr_ExceptionMatches(PyExc_IndexError));
    PyErr_Clear();
    Py_DecRef(result), Py_DecRef(arguments), Py_DecRef(function);
    return 0;
}
