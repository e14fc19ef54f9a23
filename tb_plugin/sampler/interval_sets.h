/* Unions, intersections and differences of intervals. interval_set.py holds the contracts. */

enum { EITHER, BOTH, ONLY_FIRST };

/* The sums may wrap round, so they are unsigned. */
typedef struct {
    int64_t *start;
    uint64_t *before;
    size_t count;
} Set;

static inline int64_t set_end(const Set *set, size_t row) {
    return (int64_t)((uint64_t)set->start[row] + set->before[row + 1] - set->before[row]);
}

/* Adds an interval that starts no sooner than the last, whose end is `*reach`. */
static inline void extend_set(Set *set, int64_t *reach, int64_t start, int64_t end) {
    if (end <= start || (set->count && end <= *reach)) return;
    if (!set->count || start > *reach) {
        set->start[set->count] = *reach = start;
        set->before[set->count + 1] = set->before[set->count];
        set->count++;
    }
    set->before[set->count] += (uint64_t)end - (uint64_t)*reach, *reach = end;
}

static void combine(const Set *a, const Set *b, int how, Set *out) {
    int64_t reach = 0;
    size_t i = 0, j = 0;
    if (how == EITHER)
        while (i < a->count || j < b->count) {
            if (j == b->count || (i < a->count && a->start[i] < b->start[j]))
                extend_set(out, &reach, a->start[i], set_end(a, i)), i++;
            else extend_set(out, &reach, b->start[j], set_end(b, j)), j++;
        }
    for (; i < a->count; i++) {
        int64_t start = a->start[i], end = set_end(a, i);
        for (; j < b->count && b->start[j] < end; j++) {
            int64_t first = b->start[j], last = set_end(b, j);
            if (how == ONLY_FIRST) extend_set(out, &reach, start, first);
            else extend_set(out, &reach, first > start ? first : start, last < end ? last : end);
            if (last > start) start = last;
            if (last > end) break; /* it may reach into the next too */
        }
        if (how == ONLY_FIRST) extend_set(out, &reach, start, end);
    }
}

/* Room for `count` intervals, in two bytearrays that `finish_set` cuts to size and returns. */
static int start_set(Set *set, size_t count, PyObject **columns) {
    columns[0] = PyByteArray_FromStringAndSize(NULL, 8 * (Py_ssize_t)count + 8);
    columns[1] = PyByteArray_FromStringAndSize(NULL, 8 * (Py_ssize_t)count + 8);
    if (!columns[0] || !columns[1]) return Py_DecRef(columns[0]), Py_DecRef(columns[1]), 0;
    *set = (Set){(int64_t *)PyByteArray_AsString(columns[0]), (uint64_t *)PyByteArray_AsString(columns[1]), 0};
    return set->before[0] = 0, 1;
}

static PyObject *finish_set(const Set *set, PyObject **columns) {
    if (PyByteArray_Resize(columns[0], 8 * (Py_ssize_t)set->count) ||
        PyByteArray_Resize(columns[1], 8 * (Py_ssize_t)set->count + 8))
        return Py_DecRef(columns[0]), Py_DecRef(columns[1]), NULL;
    return Py_BuildValue("NN", columns[0], columns[1]);
}

/* (start, before, the same of another set, how) -> (start, before) */
static PyObject *combine_sets(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Set a, b, out;
    Py_ssize_t sizes[4];
    PyObject *columns[2];
    int how;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#i", &a.start, &sizes[0], &a.before, &sizes[1], &b.start,
                          &sizes[2], &b.before, &sizes[3], &how))
        return NULL;
    if (sizes[1] != sizes[0] + 8 || sizes[3] != sizes[2] + 8)
        return PyErr_Format(PyExc_ValueError, "the columns differ in length");
    a.count = (size_t)sizes[0] / 8, b.count = (size_t)sizes[2] / 8;
    if (!start_set(&out, 2 * a.count + b.count, columns)) return NULL; /* enough even if unordered */
    Py_BEGIN_ALLOW_THREADS
    combine(&a, &b, how, &out);
    Py_END_ALLOW_THREADS
    return finish_set(&out, columns);
}

/* (start, end) -> (start, before) of the union, or None if the starts do not ascend. */
static PyObject *unite_ordered(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const int64_t *start, *end;
    Py_ssize_t size, end_size;
    PyObject *columns[2];
    Set out;
    if (!PyArg_ParseTuple(arguments, "y#y#", &start, &size, &end, &end_size)) return NULL;
    if (size != end_size) return PyErr_Format(PyExc_ValueError, "the columns differ in length");
    size_t count = (size_t)size / 8;
    for (size_t i = 1; i < count; i++)
        if (start[i] < start[i - 1]) Py_RETURN_NONE;
    if (!start_set(&out, count, columns)) return NULL;
    int64_t reach = 0;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; i < count; i++) extend_set(&out, &reach, start[i], end[i]);
    Py_END_ALLOW_THREADS
    return finish_set(&out, columns);
}
