/* The sweeps that numpy cannot vectorise. The modules of this folder that call them hold their
 * contracts and their Python twins. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { IGNORED, LEAF, CONTAINER };

typedef struct {
    const int32_t *group;
    const int64_t *start, *duration;
    Py_ssize_t count;
} Intervals;

static int64_t end_of(const Intervals *in, Py_ssize_t row) {
    return in->start[row] + in->duration[row];
}

static int contains(const Intervals *in, Py_ssize_t outer, Py_ssize_t inner, int64_t slack) {
    int64_t end = end_of(in, outer);
    return in->start[inner] < end && end_of(in, inner) <= end + slack;
}

static int sweep_parents(const Intervals *in, const uint8_t *role, int64_t slack, int32_t *parent) {
    /* Open containers. Their ends never rise towards the top, so the stack can be bisected. */
    int32_t *stack = malloc(((size_t)in->count + 1) * sizeof *stack);
    Py_ssize_t depth = 0;
    if (!stack) return 0;
    for (Py_ssize_t row = 0; row < in->count; row++) {
        parent[row] = -1;
        if (row && in->group[row] != in->group[row - 1]) depth = 0;
        if (role[row] == IGNORED) continue;
        while (depth && end_of(in, stack[depth - 1]) <= in->start[row]) depth--;
        Py_ssize_t low = 0, high = depth;
        if (depth && contains(in, stack[depth - 1], row, slack)) low = depth;
        while (low < high) {
            Py_ssize_t middle = (low + high) / 2;
            if (contains(in, stack[middle], row, slack)) low = middle + 1;
            else high = middle;
        }
        if (low) parent[row] = stack[low - 1];
        if (role[row] != CONTAINER) continue;
        while (depth && end_of(in, stack[depth - 1]) < end_of(in, row)) depth--;
        stack[depth++] = (int32_t)row;
    }
    free(stack);
    return 1;
}

/* When each lane falls free, as the leaves of a tree of minima. The last lane is always unused. */
typedef struct {
    int64_t *free_at;
    size_t leaves;
} LaneTree;

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static int resize(LaneTree *tree, size_t leaves, size_t kept) {
    int64_t *nodes = malloc(2 * leaves * sizeof *nodes);
    if (!nodes) return 0;
    for (size_t i = 0; i < leaves; i++)
        nodes[leaves + i] = i < kept ? tree->free_at[tree->leaves + i] : INT64_MIN;
    for (size_t i = leaves - 1; i; i--) nodes[i] = smaller(nodes[2 * i], nodes[2 * i + 1]);
    free(tree->free_at);
    *tree = (LaneTree){nodes, leaves};
    return 1;
}

static size_t take_lane(LaneTree *tree, size_t lowest, int64_t start, int64_t end) {
    int64_t *free_at = tree->free_at;
    size_t node = tree->leaves + lowest;
    while (free_at[node] > start) {
        while (node & 1) node >>= 1;
        node++;
    }
    while (node < tree->leaves) node = 2 * node + (free_at[2 * node] > start);
    free_at[node] = end;
    for (size_t i = node >> 1; i; i >>= 1) free_at[i] = smaller(free_at[2 * i], free_at[2 * i + 1]);
    return node - tree->leaves;
}

static int sweep_lanes(const Intervals *in, const int32_t *parent, int32_t *lane) {
    LaneTree tree = {NULL, 0};
    size_t first = 0, used = 0;
    Py_ssize_t row = 0, group_row = 0;
    for (; row < in->count; row++) {
        if (!row || in->group[row] != in->group[row - 1]) {
            first += used, used = 0, group_row = row;
            if (!resize(&tree, 2, 0)) break;
        }
        if (used + 1 >= tree.leaves && !resize(&tree, 2 * tree.leaves, used)) break;
        int nested = parent[row] >= group_row && parent[row] < row;
        size_t lowest = nested ? (size_t)lane[parent[row]] - first + 1 : 0;
        size_t taken = take_lane(&tree, lowest, in->start[row], end_of(in, row));
        if (taken >= used) used = taken + 1;
        lane[row] = (int32_t)(first + taken);
    }
    free(tree.free_at);
    return row == in->count;
}

/* Both functions take (group, start, duration, one more column[, slack]) and return int32 bytes. */
static PyObject *sweep(PyObject *arguments, int lanes) {
    const char *group, *start, *duration, *extra;
    Py_ssize_t group_bytes, start_bytes, duration_bytes, extra_bytes;
    long long slack = 0;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#|L", &group, &group_bytes, &start, &start_bytes,
                          &duration, &duration_bytes, &extra, &extra_bytes, &slack))
        return NULL;
    Py_ssize_t count = group_bytes / 4;
    if (count > INT32_MAX || start_bytes != 8 * count || duration_bytes != 8 * count ||
        extra_bytes != (lanes ? 4 : 1) * count) {
        PyErr_SetString(PyExc_ValueError, "the columns differ in length");
        return NULL;
    }
    PyObject *result = PyByteArray_FromStringAndSize(NULL, 4 * count);
    if (!result) return NULL;
    Intervals in = {(const int32_t *)group, (const int64_t *)start, (const int64_t *)duration, count};
    int32_t *out = (int32_t *)PyByteArray_AsString(result);
    int done;
    Py_BEGIN_ALLOW_THREADS
    done = lanes ? sweep_lanes(&in, (const int32_t *)extra, out)
                 : sweep_parents(&in, (const uint8_t *)extra, slack, out);
    Py_END_ALLOW_THREADS
    if (done) return result;
    Py_DECREF(result);
    return PyErr_NoMemory();
}

static PyObject *find_parents(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return sweep(arguments, 0);
}

static PyObject *pack_lanes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return sweep(arguments, 1);
}

#include "dag.h"
#include "look_up.h"
#include "marks.h"
#include "number_paths.h"
#include "order_rows.h"
#include "sample_lane.h"
#include "take_rows.h"
#include "total_groups.h"
#include "total_trees.h"
#include "walk_forest.h"
#ifndef _WIN32
#include "guard_map.h"
#endif

static PyMethodDef functions[] = {
    {"find_parents", find_parents, METH_VARARGS, NULL},
    {"pack_lanes", pack_lanes, METH_VARARGS, NULL},
    {"walk_forest", walk_forest, METH_VARARGS, NULL},
    {"sum_subtrees", sum_subtrees, METH_VARARGS, NULL},
    {"mark_outermost", mark_outermost, METH_VARARGS, NULL},
    {"find_positions", find_positions, METH_VARARGS, NULL},
    {"total_trees", total_trees, METH_VARARGS, NULL},
    {"sum_groups", sum_groups, METH_VARARGS, NULL},
    {"argmax_groups", argmax_groups, METH_VARARGS, NULL},
    {"number_paths", number_paths, METH_VARARGS, NULL},
    {"partition", partition, METH_VARARGS, NULL},
    {"order_intervals", order_intervals, METH_VARARGS, NULL},
    {"first_rows", first_rows, METH_VARARGS, NULL},
    {"largest_rows", largest_rows, METH_VARARGS, NULL},
    {"sample_lane", sample_lane, METH_VARARGS, NULL},
    {"take_rows", take_rows, METH_VARARGS, NULL},
    {"order_nodes", order_nodes, METH_VARARGS, NULL},
    {"longest_paths", longest_paths, METH_VARARGS, NULL},
    {"trace_back", trace_back, METH_VARARGS, NULL},
    {"find_marked", find_marked, METH_VARARGS, NULL},
    {"climb_marked", climb_marked, METH_VARARGS, NULL},
    {"rank_codes", rank_codes, METH_VARARGS, NULL},
#ifndef _WIN32
    {"guard_map", guard_map, METH_VARARGS, NULL},
    {"unguard_map", unguard_map, METH_VARARGS, NULL},
    {"count_map_faults", count_map_faults, METH_NOARGS, NULL},
#endif
    {NULL, NULL, 0, NULL},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_sweeps", .m_methods = functions};

PyMODINIT_FUNC PyInit__sweeps(void) { return PyModule_Create(&module); }
