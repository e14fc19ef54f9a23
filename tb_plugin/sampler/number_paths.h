/* Numbers the distinct paths of a forest. paths.py holds the contract. */

enum { UNSEEN = -1, CLIMBED = -2 };

/* An open-addressed map from (the parent's path, a label) to a path. */
typedef struct {
    uint64_t key;
    int32_t path_plus_one; /* 0 in a free slot */
} PathSlot;

typedef struct {
    PathSlot *slots;
    int bits;
    int32_t paths;
} PathMap;

static PathSlot *slot_of(const PathMap *map, uint64_t key) {
    size_t at = (size_t)((key * 0x9e3779b97f4a7c15u) >> (64 - map->bits));
    while (map->slots[at].path_plus_one && map->slots[at].key != key)
        at = (at + 1) & (((size_t)1 << map->bits) - 1);
    return &map->slots[at];
}

static int grow(PathMap *map) {
    PathMap wider = {calloc((size_t)2 << map->bits, sizeof(PathSlot)), map->bits + 1, map->paths};
    if (!wider.slots) return 0;
    for (size_t at = 0; map->slots && at < (size_t)1 << map->bits; at++)
        if (map->slots[at].path_plus_one) *slot_of(&wider, map->slots[at].key) = map->slots[at];
    free(map->slots);
    *map = wider;
    return 1;
}

/* Returns 1, 0 for want of memory, or -1 if the parents are no forest. */
static int sweep_paths(const int32_t *parent, const int32_t *label, int32_t count, int32_t *path) {
    PathMap map = {NULL, 3, 0};
    int32_t *waiting = malloc(((size_t)count + 1) * sizeof *waiting);
    int status = waiting && grow(&map);
    for (int32_t row = 0; row < count; row++) path[row] = UNSEEN;
    for (int32_t row = 0; row < count && status == 1; row++) {
        int32_t depth = 0, at = row;
        for (; at >= 0 && at < count && path[at] == UNSEEN; at = parent[at])
            path[waiting[depth++] = at] = CLIMBED;
        if (at >= count || (at >= 0 && path[at] == CLIMBED)) status = -1;
        for (; depth && status == 1; at = waiting[depth]) {
            uint32_t above = at < 0 ? 0 : (uint32_t)path[at] + 1;
            uint64_t key = (uint64_t)above << 32 | (uint32_t)label[waiting[--depth]];
            PathSlot *slot = slot_of(&map, key);
            if (!slot->path_plus_one) *slot = (PathSlot){key, ++map.paths};
            path[waiting[depth]] = slot->path_plus_one - 1;
            if ((size_t)map.paths >> (map.bits - 1)) status = grow(&map);
        }
    }
    free(waiting);
    free(map.slots);
    return status;
}

static PyObject *number_paths(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *parent, *label;
    Py_ssize_t bytes, label_bytes;
    if (!PyArg_ParseTuple(arguments, "y#y#", &parent, &bytes, &label, &label_bytes)) return NULL;
    if (bytes / 4 >= INT32_MAX || bytes != label_bytes) {
        PyErr_SetString(PyExc_ValueError, "the columns differ in length");
        return NULL;
    }
    PyObject *result = PyByteArray_FromStringAndSize(NULL, bytes);
    if (!result) return NULL;
    int32_t *path = (int32_t *)PyByteArray_AsString(result);
    int status;
    Py_BEGIN_ALLOW_THREADS
    status = sweep_paths((const int32_t *)parent, (const int32_t *)label, (int32_t)(bytes / 4), path);
    Py_END_ALLOW_THREADS
    if (status == 1) return result;
    Py_DECREF(result);
    if (!status) return PyErr_NoMemory();
    PyErr_SetString(PyExc_ValueError, "the parents are no forest");
    return NULL;
}
