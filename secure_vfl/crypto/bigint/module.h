/* The kernel's Python face: checks every buffer, then runs one batch without the GIL.
 * Each function takes the ring's description, the output buffer, then its inputs. */
#include "batches.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the kernel needs a little-endian machine"
#endif

#define MAX_INPUTS 3
#define MAX_EXPONENT_BYTES 65536

typedef struct {
    Ring ring;
    Py_buffer description, out, in[MAX_INPUTS];
    Py_ssize_t width;
} Call;

static int holds_words(const Py_buffer *buffer) {
    return buffer->len % 8 == 0 && (buffer->len == 0 || (uintptr_t)buffer->buf % 8 == 0);
}

/* The number of elements in a buffer, or -1. */
static Py_ssize_t elements_in(const Ring *ring, const Py_buffer *buffer) {
    Py_ssize_t size = 8 * ring->stride;
    return holds_words(buffer) && buffer->len % size == 0 ? buffer->len / size : -1;
}

/* Words: digits, limbs, -1/N; then N, the modulus, R and R^3, each one element long. */
SIMD int read_ring(Ring *ring, const Py_buffer *description) {
    const uint64_t *words = description->buf;
    if (!holds_words(description) || description->len < 24) return 0;
    uint64_t digits = words[0], limbs = words[1];
    if (digits < 1 || digits > 2 || !limbs || limbs % LIMB_STEP || limbs > MAX_LIMBS / digits) return 0;
    ring->digits = (int)digits;
    ring->limbs = (int)limbs;
    ring->stride = (int)((digits * limbs + LINE_WORDS - 1) / LINE_WORDS * LINE_WORDS);
    if (description->len != 8 * (3 + 4 * ring->stride)) return 0;
    ring->inverse = ZERO + words[2];
    broadcast(ring->root, words + 3, ring->limbs);
    ring->modulus = words + 3 + ring->stride;
    ring->one = ring->modulus + ring->stride;
    ring->r_cubed = ring->one + ring->stride;
    return 1;
}

typedef enum { DONE, BAD_BUFFER, NO_MEMORY } Outcome;

static int holds_numbers(const Call *call, const Py_buffer *buffer, Py_ssize_t count) {
    return count >= 0 && call->width > 0 &&
           call->width <= call->ring.digits * call->ring.limbs * RADIX / 8 &&
           buffer->len == count * call->width;
}

static Outcome load(Call *call) {
    Py_ssize_t count = elements_in(&call->ring, &call->out);
    if (!holds_numbers(call, &call->in[0], count)) return BAD_BUFFER;
    load_batch(&call->ring, call->out.buf, call->in[0].buf, call->width, count);
    return DONE;
}

static Outcome store(Call *call) {
    Py_ssize_t count = elements_in(&call->ring, &call->in[0]);
    if (!holds_numbers(call, &call->out, count)) return BAD_BUFFER;
    store_batch(&call->ring, call->out.buf, call->in[0].buf, call->width, count);
    return DONE;
}

static Outcome pairwise(Call *call) {
    Py_ssize_t count = elements_in(&call->ring, &call->out);
    if (count < 0 || elements_in(&call->ring, &call->in[0]) != count ||
        elements_in(&call->ring, &call->in[1]) != count)
        return BAD_BUFFER;
    multiply_batch(&call->ring, call->out.buf, call->in[0].buf, call->in[1].buf, count);
    return DONE;
}

static Outcome products(Call *call) {
    Py_ssize_t count = elements_in(&call->ring, &call->out), pool = elements_in(&call->ring, &call->in[0]);
    if (count < 0 || pool < 0 || !holds_words(&call->in[1]) || !holds_words(&call->in[2]) ||
        call->in[2].len != 8 * (count + 1))
        return BAD_BUFFER;
    const int64_t *indices = call->in[1].buf, *offsets = call->in[2].buf;
    if (offsets[0] != 0 || offsets[count] != call->in[1].len / 8) return BAD_BUFFER;
    for (Py_ssize_t k = 0; k < count; k++)
        if (offsets[k] > offsets[k + 1]) return BAD_BUFFER;
    for (int64_t i = 0; i < offsets[count]; i++)
        if (indices[i] < 0 || indices[i] >= pool) return BAD_BUFFER;
    products_batch(&call->ring, call->out.buf, call->in[0].buf, indices, offsets, count);
    return DONE;
}

static Outcome power(Call *call) {
    Py_ssize_t count = elements_in(&call->ring, &call->out), width = call->width;
    if (count < 0 || elements_in(&call->ring, &call->in[0]) != count || width < 1 ||
        width > MAX_EXPONENT_BYTES || (call->in[1].len != width && call->in[1].len != count * width))
        return BAD_BUFFER;
    vec *table = aligned_alloc(64, (sizeof(vec) << MAX_WINDOW) * call->ring.stride);
    if (!table) return NO_MEMORY;
    power_batch(&call->ring, call->out.buf, call->in[0].buf, call->in[1].buf, width,
                call->in[1].len == width ? 0 : width, count, table);
    free(table);
    return DONE;
}

static PyObject *run(Call *call, Outcome (*batch)(Call *)) {
    Outcome outcome;
    Py_BEGIN_ALLOW_THREADS
    unsigned state = begin_batch();
    outcome = read_ring(&call->ring, &call->description) ? batch(call) : BAD_BUFFER;
    end_batch(state);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&call->description);
    PyBuffer_Release(&call->out);
    for (int i = 0; i < MAX_INPUTS; i++) PyBuffer_Release(&call->in[i]);
    if (outcome == NO_MEMORY) return PyErr_NoMemory();
    if (outcome == BAD_BUFFER) return PyErr_Format(PyExc_ValueError, "a buffer does not fit the batch");
    Py_RETURN_NONE;
}

#define ENTRY(batch, format, ...)                                                              \
    static PyObject *py_##batch(PyObject *Py_UNUSED(module), PyObject *args) {                 \
        Call call = {0};                                                                       \
        if (!RUNS_HERE) return PyErr_Format(PyExc_RuntimeError, "this CPU cannot run it");     \
        if (!PyArg_ParseTuple(args, "y*w*" format, &call.description, &call.out, __VA_ARGS__)) \
            return NULL;                                                                       \
        return run(&call, batch);                                                              \
    }

ENTRY(load, "y*n", &call.in[0], &call.width)
ENTRY(store, "y*n", &call.in[0], &call.width)
ENTRY(pairwise, "y*y*", &call.in[0], &call.in[1])
ENTRY(products, "y*y*y*", &call.in[0], &call.in[1], &call.in[2])
ENTRY(power, "y*y*n", &call.in[0], &call.in[1], &call.width)

static PyObject *py_runs_here(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(RUNS_HERE);
}

static PyMethodDef methods[] = {
    {"runs_here", py_runs_here, METH_NOARGS, NULL}, {"load", py_load, METH_VARARGS, NULL},
    {"store", py_store, METH_VARARGS, NULL},       {"multiply", py_pairwise, METH_VARARGS, NULL},
    {"products", py_products, METH_VARARGS, NULL}, {"power", py_power, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

#define JOIN(left, right) left##right
#define INIT(module) JOIN(PyInit_, module)

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = Py_STRINGIFY(MODULE), .m_methods = methods};

PyMODINIT_FUNC INIT(MODULE)(void) { return PyModule_Create(&definition); }
