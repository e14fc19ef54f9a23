/* Lets a process outlive a read from a memory map whose file was cut short. Such a read raises
 * SIGBUS. The handler puts zeros in place of the rest of that map, and counts the fault, so that the
 * caller can throw away what it worked out. A fault anywhere else goes to the earlier handler.
 * After exit_at_map_fault, the handler writes a message and ends the process instead. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_GUARDED = 1 << 16 }; /* about as many maps as Linux allows a process */

/* Written under the GIL and read by the handler. A slot is free while its `end` is 0. */
static struct { uintptr_t start, end; } guarded[MAX_GUARDED];
static unsigned long map_faults;
static uintptr_t page_bytes;
static struct sigaction earlier_action;
static char exit_message[256];
static size_t exit_message_bytes;

static void on_bus_error(int number, siginfo_t *info, void *Py_UNUSED(context)) {
    uintptr_t address = (uintptr_t)info->si_addr, page = address - address % page_bytes;
    for (int slot = 0; slot < MAX_GUARDED && info->si_code > 0; slot++) {
        uintptr_t end = __atomic_load_n(&guarded[slot].end, __ATOMIC_ACQUIRE);
        if (address >= end || address < guarded[slot].start) continue;
        if (exit_message_bytes) {
            static char is_exiting;
            while (__atomic_test_and_set(&is_exiting, __ATOMIC_SEQ_CST)) pause(); /* say it once */
            ssize_t written = write(STDERR_FILENO, exit_message, exit_message_bytes);
            (void)written; /* there is nowhere left to report a failure */
            _exit(1);
        }
        /* Counted first, since another thread may read the zeros as soon as they are there. */
        __atomic_add_fetch(&map_faults, 1, __ATOMIC_SEQ_CST);
        int flags = MAP_PRIVATE | MAP_ANON | MAP_FIXED;
        if (mmap((void *)page, end - page, PROT_READ, flags, -1, 0) != MAP_FAILED) return;
        break;
    }
    sigaction(SIGBUS, &earlier_action, NULL);
    raise(number);
}

/* guard_map(address, size) -> the slot, for unguard_map */
static PyObject *guard_map(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long address, size;
    if (!PyArg_ParseTuple(arguments, "KK", &address, &size)) return NULL;
    if (!page_bytes) {
        struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
        sigemptyset(&action.sa_mask);
        page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
        if (sigaction(SIGBUS, &action, &earlier_action)) return PyErr_SetFromErrno(PyExc_OSError);
    }
    for (int slot = 0; slot < MAX_GUARDED; slot++) {
        if (guarded[slot].end) continue;
        guarded[slot].start = (uintptr_t)address;
        __atomic_store_n(&guarded[slot].end, (uintptr_t)(address + size), __ATOMIC_RELEASE);
        return PyLong_FromLong(slot);
    }
    return PyErr_Format(PyExc_OSError, "too many files are mapped");
}

static PyObject *unguard_map(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int slot;
    if (!PyArg_ParseTuple(arguments, "i", &slot)) return NULL;
    if (slot < 0 || slot >= MAX_GUARDED) return PyErr_Format(PyExc_ValueError, "no such slot");
    __atomic_store_n(&guarded[slot].end, 0, __ATOMIC_RELEASE);
    return Py_BuildValue("");
}

static PyObject *exit_at_map_fault(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *message;
    if (!PyArg_ParseTuple(arguments, "y", &message)) return NULL;
    size_t size = strlen(message);
    if (size > sizeof exit_message) return PyErr_Format(PyExc_ValueError, "the message is too long");
    memcpy(exit_message, message, size);
    exit_message_bytes = size;
    return Py_BuildValue("");
}

static PyObject *count_map_faults(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return PyLong_FromUnsignedLong(__atomic_load_n(&map_faults, __ATOMIC_SEQ_CST));
}
