/* Totals a forest's nodes by group. tree_totals.py holds the contract. */

enum { MAX_WEIGHTS = 8 };

typedef struct {
    const int32_t *parent, *label, *group;
    const int64_t *length;
    Py_ssize_t labels, groups;
    int32_t count;
    /* Scratch, of which `open` counts the nodes of each label that the walk is in. */
    int32_t *first, *next, *open;
    int64_t *largest_extent;
    /* Results. Sums of whole numbers are unsigned, so that they may wrap round. */
    uint64_t *below;
    double *sums;
    int32_t *largest;
} TreeWalk;

/* Counts a node whose subtree has been walked, and hands its sums on to its parent. */
static inline void leave_node(const TreeWalk *walk, int32_t node, size_t width) {
    const uint64_t *below = walk->below + (1 + width) * (size_t)node;
    int32_t group = walk->group[node], parent = walk->parent[node];
    int64_t length = walk->length[node], own = (int64_t)((uint64_t)length - below[0]);
    double *sums = walk->sums + (3 + width) * (size_t)group;
    sums[0] += 1;
    sums[1] += (double)(own > 0 ? own : 0);
    if (!--walk->open[walk->label[node]]) {
        sums[2] += (double)length;
        for (size_t at = 1; at <= width; at++) sums[2 + at] += (double)(int64_t)below[at];
    }
    int64_t extent = width && (int64_t)below[1] > length ? (int64_t)below[1] : length;
    if (extent >= walk->largest_extent[group] &&
        (extent > walk->largest_extent[group] || (uint32_t)node < (uint32_t)walk->largest[group]))
        walk->largest_extent[group] = extent, walk->largest[group] = node;
    if (parent < 0) return;
    uint64_t *above = walk->below + (1 + width) * (size_t)parent;
    above[0] += (uint64_t)length;
    for (size_t at = 1; at <= width; at++) above[at] += below[at];
}

/* Returns whether every index is in range, and the parents are a forest. */
static inline int walk_trees(TreeWalk walk, size_t width) {
    int32_t node = -1, reached = 0;
    memset(walk.first, -1, (size_t)walk.count * sizeof *walk.first);
    for (int32_t row = walk.count - 1; row >= 0; row--) {
        int32_t parent = walk.parent[row], label = walk.label[row], group = walk.group[row];
        if (parent >= walk.count || label < 0 || label >= walk.labels || group < 0 ||
            group >= walk.groups)
            return 0;
        if (parent < 0) walk.next[row] = node, node = row;
        else walk.next[row] = walk.first[parent], walk.first[parent] = row;
    }
    while (node >= 0) {
        reached++, walk.open[walk.label[node]]++;
        if (walk.first[node] >= 0) {
            node = walk.first[node];
            continue;
        }
        for (; node >= 0; node = walk.parent[node]) {
            leave_node(&walk, node, width);
            if (walk.next[node] >= 0) break;
        }
        if (node >= 0) node = walk.next[node];
    }
    return reached == walk.count;
}

static int hang_loads(const TreeWalk *walk, const int32_t *node, const uint64_t *weights,
                      size_t loads, size_t width) {
    for (size_t load = 0; load < loads; load++) {
        if (node[load] >= walk->count) return 0;
        for (size_t at = 0; node[load] >= 0 && at < width; at++)
            walk->below[(1 + width) * (size_t)node[load] + 1 + at] += weights[width * load + at];
    }
    return 1;
}

/* (parent, label, group, loads' nodes, length, loads' weights, labels, groups, weights a load) */
static PyObject *total_trees(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *parent, *label, *group, *node, *length, *weights;
    Py_ssize_t bytes, label_bytes, group_bytes, node_bytes, length_bytes, weights_bytes;
    Py_ssize_t labels, groups, width;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#y#y#nnn", &parent, &bytes, &label, &label_bytes, &group,
                          &group_bytes, &node, &node_bytes, &length, &length_bytes, &weights,
                          &weights_bytes, &labels, &groups, &width))
        return NULL;
    const Py_ssize_t count = bytes / 4, loads = node_bytes / 4;
    if (count >= INT32_MAX || label_bytes != bytes || group_bytes != bytes ||
        length_bytes / 8 != count || labels < 0 || labels > INT32_MAX || groups < 0 ||
        groups > INT32_MAX || width < 0 || width > MAX_WEIGHTS || weights_bytes / 8 != loads * width)
        return PyErr_Format(PyExc_ValueError, "the sizes do not fit");
    const Py_ssize_t below_bytes = 8 * count * (1 + width), sums_bytes = 8 * groups * (3 + width);
    PyObject *below = PyByteArray_FromStringAndSize(NULL, below_bytes);
    PyObject *sums = below ? PyByteArray_FromStringAndSize(NULL, sums_bytes) : NULL;
    PyObject *largest = sums ? PyByteArray_FromStringAndSize(NULL, 4 * groups) : NULL;
    int32_t *links = malloc(8 * (size_t)count + 1), *open = calloc((size_t)labels + 1, sizeof *open);
    int64_t *extents = malloc(8 * (size_t)groups + 1);
    PyObject *result = NULL;
    if (largest && links && open && extents) {
        TreeWalk walk = {
            (const int32_t *)parent, (const int32_t *)label, (const int32_t *)group,
            (const int64_t *)length, labels, groups, (int32_t)count, links, links + count, open,
            extents, (uint64_t *)PyByteArray_AsString(below), (double *)PyByteArray_AsString(sums),
            (int32_t *)PyByteArray_AsString(largest)};
        int fits;
        Py_BEGIN_ALLOW_THREADS
        memset(walk.below, 0, (size_t)below_bytes);
        memset(walk.sums, 0, (size_t)sums_bytes);
        for (Py_ssize_t at = 0; at < groups; at++) extents[at] = INT64_MIN, walk.largest[at] = -1;
        /* The widths in use are constants, so that the compiler makes a loop for each. */
        fits = hang_loads(&walk, (const int32_t *)node, (const uint64_t *)weights, (size_t)loads,
                          (size_t)width) &&
               (width == 0   ? walk_trees(walk, 0)
                : width == 2 ? walk_trees(walk, 2)
                             : walk_trees(walk, (size_t)width));
        Py_END_ALLOW_THREADS
        result = fits ? PyTuple_Pack(3, below, sums, largest)
                      : PyErr_Format(PyExc_ValueError, "no forest, or an index is out of range");
    } else PyErr_NoMemory();
    free(links), free(open), free(extents);
    Py_XDECREF(below);
    Py_XDECREF(sums);
    Py_XDECREF(largest);
    return result;
}
