/* Orders a graph and finds its longest paths. dag.py holds the contracts. */

static int are_below(const int32_t *values, Py_ssize_t count, Py_ssize_t limit) {
    uint32_t bound = limit > INT32_MAX ? INT32_MAX : (uint32_t)limit, is_beyond = 0;
    for (Py_ssize_t at = 0; at < count; at++) is_beyond |= (uint32_t)values[at] >= bound;
    return !is_beyond;
}

/* Kahn's algorithm. `scratch` is zeroed, and has room for 4 x nodes. */
static void place_nodes(const int64_t *offsets, const int32_t *target, const uint8_t *is_firm,
                        int32_t nodes, int32_t *scratch, int32_t *position) {
    int32_t *waits = scratch, *firm_waits = waits + nodes;
    int32_t *ready = firm_waits + nodes, *stalled = ready + nodes;
    int32_t placed = 0, done = 0, stalled_count = 0, stalled_next = 0;
    for (int64_t edge = 0; edge < offsets[nodes]; edge++) {
        waits[target[edge]]++;
        firm_waits[target[edge]] += is_firm[edge] != 0;
    }
    for (int32_t node = 0; node < nodes; node++) {
        position[node] = -1;
        if (!waits[node]) ready[position[node] = placed++] = node;
        else if (!firm_waits[node]) stalled[stalled_count++] = node;
    }
    while (done < placed || stalled_next < stalled_count) {
        if (done == placed) {
            int32_t forced = stalled[stalled_next++];
            if (position[forced] < 0) ready[position[forced] = placed++] = forced;
            continue;
        }
        int32_t node = ready[done++];
        for (int64_t edge = offsets[node]; edge < offsets[node + 1]; edge++) {
            int32_t next = target[edge];
            if (position[next] >= 0) continue;
            if (!--waits[next]) ready[position[next] = placed++] = next;
            else if (is_firm[edge] && !--firm_waits[next]) stalled[stalled_count++] = next;
        }
    }
}

static PyObject *order_nodes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *offsets_text, *target_text, *is_firm;
    Py_ssize_t offsets_bytes, target_bytes, edges;
    if (!PyArg_ParseTuple(arguments, "y#y#y#", &offsets_text, &offsets_bytes, &target_text,
                          &target_bytes, &is_firm, &edges))
        return NULL;
    const int64_t *offsets = (const int64_t *)offsets_text;
    const int32_t *target = (const int32_t *)target_text;
    Py_ssize_t nodes = offsets_bytes / 8 - 1;
    int is_valid = nodes >= 0 && nodes <= INT32_MAX && edges <= INT32_MAX &&
                   target_bytes == 4 * edges && !offsets[0] && offsets[nodes] == edges &&
                   are_below(target, edges, nodes);
    for (Py_ssize_t node = 0; is_valid && node < nodes; node++)
        is_valid = offsets[node] <= offsets[node + 1];
    if (!is_valid) {
        PyErr_SetString(PyExc_ValueError, "the edges do not fit the nodes");
        return NULL;
    }
    int32_t *scratch = calloc(4 * (size_t)nodes + 1, sizeof *scratch);
    PyObject *result = scratch ? PyByteArray_FromStringAndSize(NULL, 4 * nodes) : PyErr_NoMemory();
    if (result) {
        int32_t *position = (int32_t *)PyByteArray_AsString(result);
        Py_BEGIN_ALLOW_THREADS
        place_nodes(offsets, target, (const uint8_t *)is_firm, (int32_t)nodes, scratch, position);
        Py_END_ALLOW_THREADS
    }
    free(scratch);
    return result;
}

/* (order, source, target, cost, initial, is_used). Returns the lengths, then the last edges. */
static PyObject *longest_paths(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *order_text, *source_text, *target_text, *cost_text, *initial, *is_used;
    Py_ssize_t order_bytes, source_bytes, target_bytes, cost_bytes, initial_bytes, used_bytes;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#y#y#", &order_text, &order_bytes, &source_text,
                          &source_bytes, &target_text, &target_bytes, &cost_text, &cost_bytes,
                          &initial, &initial_bytes, &is_used, &used_bytes))
        return NULL;
    const int32_t *order = (const int32_t *)order_text, *source = (const int32_t *)source_text;
    const int32_t *target = (const int32_t *)target_text;
    const int64_t *cost = (const int64_t *)cost_text;
    Py_ssize_t steps = order_bytes / 4, edges = source_bytes / 4, nodes = initial_bytes / 8;
    if (target_bytes != 4 * edges || cost_bytes != 8 * edges || used_bytes != edges ||
        !are_below(order, steps, edges) || !are_below(source, edges, nodes) ||
        !are_below(target, edges, nodes)) {
        PyErr_SetString(PyExc_ValueError, "the edges do not fit the nodes");
        return NULL;
    }
    PyObject *result = PyByteArray_FromStringAndSize(NULL, 12 * nodes);
    if (!result) return NULL;
    int64_t *length = (int64_t *)PyByteArray_AsString(result);
    int32_t *via = (int32_t *)(length + nodes);
    Py_BEGIN_ALLOW_THREADS
    memcpy(length, initial, 8 * (size_t)nodes);
    memset(via, 0xFF, 4 * (size_t)nodes);
    for (Py_ssize_t step = 0; step < steps; step++) {
        int32_t edge = order[step];
        if (!is_used[edge]) continue;
        /* Unsigned, so that an overflow wraps as it does in numpy. */
        int64_t reached = (int64_t)((uint64_t)length[source[edge]] + (uint64_t)cost[edge]);
        if (reached > length[target[edge]]) length[target[edge]] = reached, via[target[edge]] = edge;
    }
    Py_END_ALLOW_THREADS
    return result;
}

/* (via, source, last). Returns the edges that lead to that node, the last first. */
static PyObject *trace_back(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *via_text, *source_text;
    Py_ssize_t via_bytes, source_bytes, node, count = 0;
    if (!PyArg_ParseTuple(arguments, "y#y#n", &via_text, &via_bytes, &source_text, &source_bytes,
                          &node))
        return NULL;
    const int32_t *via = (const int32_t *)via_text, *source = (const int32_t *)source_text;
    Py_ssize_t nodes = via_bytes / 4, edges = source_bytes / 4;
    int32_t *path = malloc((size_t)via_bytes + 4);
    if (!path) return PyErr_NoMemory();
    int is_valid;
    Py_BEGIN_ALLOW_THREADS
    while ((is_valid = node >= 0 && node < nodes && via[node] < edges && count < nodes) &&
           via[node] >= 0)
        node = source[path[count++] = via[node]];
    Py_END_ALLOW_THREADS
    PyObject *result = is_valid ? PyByteArray_FromStringAndSize((const char *)path, 4 * count)
                                : PyErr_Format(PyExc_ValueError, "the edges make no path");
    free(path);
    return result;
}
