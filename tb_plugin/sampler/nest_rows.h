/* Nests intervals, and packs them into lanes. sweeps.py holds the contracts. */

#define MAX_LAYERS 8

enum { IGNORED, LEAF, CONTAINER };

typedef struct {
    int64_t end;
    int32_t label;
} Open;

/* Open containers. Their ends never rise towards the top, so the stack can be bisected. */
typedef struct {
    Open *items;
    size_t depth, capacity;
} Stack;

/* The label of the innermost container that holds the interval, or -1. */
static inline int32_t find_holder(Stack *stack, int64_t start, int64_t end, int64_t slack) {
    const Open *items = stack->items;
    size_t low = 0, high = stack->depth;
    while (high && items[high - 1].end <= start) high--;
    stack->depth = high;
    if (high && end <= items[high - 1].end + slack) low = high;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (end <= items[middle].end + slack) low = middle + 1;
        else high = middle;
    }
    return low ? items[low - 1].label : -1;
}

static inline int open_container(Stack *stack, int64_t end, int32_t label) {
    while (stack->depth && stack->items[stack->depth - 1].end < end) stack->depth--;
    if (stack->depth == stack->capacity) {
        Open *items = realloc(stack->items, (2 * stack->capacity + 64) * sizeof *items);
        if (!items) return 0;
        stack->items = items, stack->capacity = 2 * stack->capacity + 64;
    }
    return stack->items[stack->depth++] = (Open){end, label}, 1;
}

static int sweep_parents(const Intervals *in, const uint8_t *role, int64_t slack, int32_t *parent) {
    Stack stack = {0};
    Py_ssize_t row = 0;
    for (; row < in->count; row++) {
        if (row && in->group[row] != in->group[row - 1]) stack.depth = 0;
        parent[row] = -1;
        if (role[row] == IGNORED) continue;
        parent[row] = find_holder(&stack, in->start[row], end_of(in, row), slack);
        if (role[row] == CONTAINER && !open_container(&stack, end_of(in, row), (int32_t)row)) break;
    }
    free(stack.items);
    return row == in->count;
}

/* When each lane falls free, as the leaves of a tree. A node is at most the least below it, and is
 * raised only when a search finds it too low. The last lane is always unused. */
typedef struct {
    int64_t *free_at;
    size_t leaves, used;
} LaneTree;

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static int grow_tree(LaneTree *tree) {
    size_t leaves = tree->leaves ? 2 * tree->leaves : 2;
    int64_t *nodes = malloc(2 * leaves * sizeof *nodes);
    if (!nodes) return 0;
    for (size_t i = 0; i < leaves; i++)
        nodes[leaves + i] = i < tree->used ? tree->free_at[tree->leaves + i] : INT64_MIN;
    for (size_t i = leaves - 1; i; i--) nodes[i] = smaller(nodes[2 * i], nodes[2 * i + 1]);
    free(tree->free_at);
    return tree->free_at = nodes, tree->leaves = leaves, 1;
}

static inline size_t take_lane(LaneTree *tree, size_t lowest, int64_t start, int64_t end) {
    int64_t *free_at = tree->free_at;
    size_t node = tree->leaves + lowest;
    for (;;) {
        while (free_at[node] > start) {
            /* From a right child, its parent is passed too. */
            for (; node & 1; node >>= 1) free_at[node >> 1] = smaller(free_at[node - 1], free_at[node]);
            node++;
        }
        if (node >= tree->leaves) break;
        free_at[node] = smaller(free_at[2 * node], free_at[2 * node + 1]);
        if (free_at[node] <= start) node *= 2;
    }
    free_at[node] = end;
    size_t lane = node - tree->leaves;
    if (lane >= tree->used) tree->used = lane + 1;
    return lane;
}

/* Numbers the lanes of the rows of one group from `*lanes` on, and adds their count to that. */
static int pack_group(const Intervals *in, const uint8_t *role, const uint8_t *layer, Py_ssize_t first,
                      Py_ssize_t stop, int32_t *lanes, int32_t *lane) {
    Stack stacks[MAX_LAYERS] = {{0}};
    LaneTree trees[MAX_LAYERS] = {{0}};
    int32_t first_lanes[MAX_LAYERS];
    Py_ssize_t row = first;
    for (; row < stop; row++) {
        Stack *stack = &stacks[layer[row] % MAX_LAYERS];
        LaneTree *tree = &trees[layer[row] % MAX_LAYERS];
        int64_t start = in->start[row], end = end_of(in, row);
        if (tree->used + 1 >= tree->leaves && !grow_tree(tree)) break;
        int32_t above = role[row] == IGNORED ? -1 : find_holder(stack, start, end, 0);
        lane[row] = (int32_t)take_lane(tree, (size_t)(above + 1), start, end);
        if (role[row] == CONTAINER && !open_container(stack, end, lane[row])) break;
    }
    for (int at = 0; at < MAX_LAYERS; at++) {
        first_lanes[at] = *lanes, *lanes += (int32_t)trees[at].used;
        free(stacks[at].items), free(trees[at].free_at);
    }
    for (Py_ssize_t at = first; at < row; at++) lane[at] += first_lanes[layer[at] % MAX_LAYERS];
    return row == stop;
}

static int sweep_lanes(const Intervals *in, const uint8_t *role, const uint8_t *layer, int32_t *lane) {
    int32_t lanes = 0;
    for (Py_ssize_t first = 0, stop = 0; first < in->count; first = stop) {
        while (stop < in->count && in->group[stop] == in->group[first]) stop++;
        if (!pack_group(in, role, layer, first, stop, &lanes, lane)) return 0;
    }
    return 1;
}

/* (group, start, duration, role, slack[, layer]) -> the parents or, given layers, the lanes. */
static PyObject *nest_rows(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *group, *start, *duration;
    const uint8_t *role, *layer = NULL;
    Py_ssize_t group_bytes, start_bytes, duration_bytes, count, layer_bytes = 0;
    long long slack;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#L|y#", &group, &group_bytes, &start, &start_bytes,
                          &duration, &duration_bytes, &role, &count, &slack, &layer, &layer_bytes))
        return NULL;
    if (count > INT32_MAX || group_bytes != 4 * count || start_bytes != 8 * count ||
        duration_bytes != 8 * count || (layer && layer_bytes != count))
        return PyErr_Format(PyExc_ValueError, "the columns differ in length");
    PyObject *result = PyByteArray_FromStringAndSize(NULL, 4 * count);
    if (!result) return NULL;
    Intervals in = {(const int32_t *)group, (const int64_t *)start, (const int64_t *)duration, count};
    int32_t *out = (int32_t *)PyByteArray_AsString(result);
    int done;
    Py_BEGIN_ALLOW_THREADS
    done = layer ? sweep_lanes(&in, role, layer, out) : sweep_parents(&in, role, slack, out);
    Py_END_ALLOW_THREADS
    if (done) return result;
    Py_DECREF(result);
    return PyErr_NoMemory();
}
