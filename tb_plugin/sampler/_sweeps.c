/* The sweeps that numpy cannot vectorise. The modules of this folder that call them hold their
 * contracts and their Python twins. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const int32_t *group;
    const int64_t *start, *duration;
    Py_ssize_t count;
} Intervals;

static int64_t end_of(const Intervals *in, Py_ssize_t row) {
    return in->start[row] + in->duration[row];
}

#include "count_edges.h"
#include "dag.h"
#include "interval_sets.h"
#include "look_up.h"
#include "marks.h"
#include "nest_rows.h"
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
    {"nest_rows", nest_rows, METH_VARARGS, NULL},
    {"combine_sets", combine_sets, METH_VARARGS, NULL},
    {"unite_ordered", unite_ordered, METH_VARARGS, NULL},
    {"walk_forest", walk_forest, METH_VARARGS, NULL},
    {"sum_subtrees", sum_subtrees, METH_VARARGS, NULL},
    {"mark_outermost", mark_outermost, METH_VARARGS, NULL},
    {"find_positions", find_positions, METH_VARARGS, NULL},
    {"total_trees", total_trees, METH_VARARGS, NULL},
    {"count_edges", count_edges, METH_VARARGS, NULL},
    {"sum_groups", sum_groups, METH_VARARGS, NULL},
    {"argmax_groups", argmax_groups, METH_VARARGS, NULL},
    {"number_paths", number_paths, METH_VARARGS, NULL},
    {"partition", partition, METH_VARARGS, NULL},
    {"order_intervals", order_intervals, METH_VARARGS, NULL},
    {"first_rows", first_rows, METH_VARARGS, NULL},
    {"largest_rows", largest_rows, METH_VARARGS, NULL},
    {"sample_lane", sample_lane, METH_VARARGS, NULL},
    {"mark_numbers", mark_numbers, METH_VARARGS, NULL},
    {"take_rows", take_rows, METH_VARARGS, NULL},
    {"order_nodes", order_nodes, METH_VARARGS, NULL},
    {"longest_paths", longest_paths, METH_VARARGS, NULL},
    {"trace_back", trace_back, METH_VARARGS, NULL},
    {"find_marked", find_marked, METH_VARARGS, NULL},
    {"climb_marked", climb_marked, METH_VARARGS, NULL},
    {"rank_codes", rank_codes, METH_VARARGS, NULL},
#ifndef _WIN32
    {"guard_map", guard_map, METH_VARARGS, NULL},
    {"exit_at_map_fault", exit_at_map_fault, METH_VARARGS, NULL},
    {"unguard_map", unguard_map, METH_VARARGS, NULL},
    {"count_map_faults", count_map_faults, METH_NOARGS, NULL},
#endif
    {NULL, NULL, 0, NULL},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_sweeps", .m_methods = functions};

PyMODINIT_FUNC PyInit__sweeps(void) { return PyModule_Create(&module); }
