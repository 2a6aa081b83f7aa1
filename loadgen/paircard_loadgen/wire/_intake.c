/* A thread that waits for sockets, reads them, and keeps each read with the time at which the kernel got it.
 *
 * It parses nothing, and never takes the interpreter's lock. It rings Python's bell, an eventfd, only when a
 * socket needs attention: a read does not end in the given suffix, so many are held, or the stream is over.
 * intake.py says how it is used, and has the same in Python. Linux only.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    READ_BYTES = 65536,
    /* A socket rings at the first of these sizes, and is left unread from the second until Python takes. */
    RING_BYTES = 131072,
    PAUSE_BYTES = 262144,
    FETCHED_BYTES = 384,
    EVENTS = 256,
    SUFFIX_BYTES = 16,
    OPEN = -1,
};

/* In a socket's buffer, each read's bytes follow one of these. */
typedef struct {
    struct timespec arrived;
    size_t size;
} ReadHead;

typedef struct {
    char *buffer;
    size_t used, capacity;
    /* The reads held; those at their start that end in the suffix; and how many may be held unannounced. */
    Py_ssize_t count, plain, room;
    /* OPEN, 0 after the end of the stream, or an errno. */
    int ended;
    int added, stamped, ringing, polled;
} Channel;

typedef struct {
    PyObject_HEAD
    int poller, bell, stopper, running;
    pthread_t thread;
    char suffix[SUFFIX_BYTES];
    size_t suffix_size;
    /* The buffer that was last emptied. It takes the place of the next, which spares the allocator. */
    char *spare;
    size_t spare_capacity;
    /* The lock guards all that follows. Both arrays have `size` places, and channels are by descriptor. */
    pthread_mutex_t lock;
    Channel *channels;
    int *ringing;
    int size, ringing_count;
} Intake;

static Channel *channel_of(Intake *self, int fd) {
    return fd >= 0 && fd < self->size && self->channels[fd].added ? &self->channels[fd] : NULL;
}

/* A socket is reported when bytes arrive, and after this call if it has any. */
static int watch(Intake *self, int fd, int operation) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLET, .data.fd = fd};
    return epoll_ctl(self->poller, operation, fd, &event);
}

static int set_polled(Intake *self, int fd, Channel *channel, int polled) {
    if (channel->polled != polled && watch(self, fd, polled ? EPOLL_CTL_ADD : EPOLL_CTL_DEL)) return -1;
    channel->polled = polled;
    return 0;
}

static int keep(Channel *channel, ReadHead head, const char *bytes) {
    size_t needed = channel->used + sizeof head + head.size;
    if (needed > channel->capacity) {
        size_t capacity = needed + needed / 2 + 1024;
        char *larger = realloc(channel->buffer, capacity);
        if (!larger) return -1;
        channel->buffer = larger;
        channel->capacity = capacity;
    }
    memcpy(channel->buffer + channel->used, &head, sizeof head);
    memcpy(channel->buffer + channel->used + sizeof head, bytes, head.size);
    channel->used = needed;
    channel->count++;
    return 0;
}

/* Reads once. Gives whether Python should hear of it now. */
static int read_once(Intake *self, int fd, uint32_t events, Channel *channel, char *scratch) {
    union {
        struct cmsghdr aligned;
        char bytes[CMSG_SPACE(sizeof(struct timespec))];
    } control;
    struct iovec part = {scratch, READ_BYTES};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    /* The buffer's end is seldom in the cache, and can be fetched while the kernel works. */
    for (size_t i = channel->used; i < channel->capacity && i < channel->used + FETCHED_BYTES; i += 64)
        __builtin_prefetch(channel->buffer + i, 1);
    ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) return 0;
    if (size <= 0) {
        channel->ended = size ? errno : 0;
        return 1;
    }
    if (size == READ_BYTES || events != EPOLLIN) watch(self, fd, EPOLL_CTL_MOD); /* More may be waiting. */
    ReadHead head = {.size = (size_t)size};
    struct cmsghdr *stamp = CMSG_FIRSTHDR(&message);
    if (stamp && stamp->cmsg_level == SOL_SOCKET && stamp->cmsg_type == SCM_TIMESTAMPNS) {
        memcpy(&head.arrived, CMSG_DATA(stamp), sizeof head.arrived);
        channel->stamped = 1;
    } else {
        clock_gettime(CLOCK_REALTIME, &head.arrived);
    }
    int plain = channel->plain == channel->count && head.size >= self->suffix_size &&
                !memcmp(scratch + head.size - self->suffix_size, self->suffix, self->suffix_size);
    if (keep(channel, head, scratch)) {
        channel->ended = ENOMEM;
        return 1;
    }
    channel->plain += plain;
    return !plain || channel->count >= channel->room || channel->used >= RING_BYTES;
}

static void *read_until_stopped(void *argument) {
    Intake *self = argument;
    struct epoll_event events[EVENTS];
    char scratch[READ_BYTES];
    /* On a shared core it then lets Python finish its turn. The kernel's timestamps do not mind the wait. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    for (int stopped = 0; !stopped;) {
        int count = epoll_wait(self->poller, events, EVENTS, -1);
        int ring = 0;
        for (int i = 0; i < count; i++) {
            int fd = events[i].data.fd;
            stopped |= fd == self->stopper;
            pthread_mutex_lock(&self->lock);
            Channel *channel = channel_of(self, fd); /* It may have been removed since the wait. */
            if (channel && channel->polled && read_once(self, fd, events[i].events, channel, scratch)) {
                if (channel->ended != OPEN || channel->used >= PAUSE_BYTES) set_polled(self, fd, channel, 0);
                if (!channel->ringing) {
                    ring |= self->ringing_count == 0;
                    channel->ringing = 1;
                    self->ringing[self->ringing_count++] = fd;
                }
            }
            pthread_mutex_unlock(&self->lock);
        }
        if (ring) eventfd_write(self->bell, 1);
    }
    return NULL;
}

static int grow(Intake *self, int fd) {
    if (fd < self->size) return 0;
    size_t size = 2 * (size_t)fd + 64;
    Channel *channels = realloc(self->channels, size * sizeof *channels);
    if (!channels) return -1;
    memset(channels + self->size, 0, (size - (size_t)self->size) * sizeof *channels);
    self->channels = channels;
    int *ringing = realloc(self->ringing, size * sizeof *ringing);
    if (!ringing) return -1;
    self->ringing = ringing;
    self->size = (int)size;
    return 0;
}

static void drop(Intake *self, int fd) {
    Channel *channel = channel_of(self, fd);
    if (!channel) return;
    set_polled(self, fd, channel, 0);
    for (int i = 0; channel->ringing && i < self->ringing_count; i++)
        if (self->ringing[i] == fd) self->ringing[i] = self->ringing[--self->ringing_count];
    free(channel->buffer);
    *channel = (Channel){0};
}

static PyObject *Intake_add(Intake *self, PyObject *args) {
    int fd, failure = 0;
    Py_ssize_t room;
    if (!PyArg_ParseTuple(args, "in", &fd, &room)) return NULL;
    Channel channel = {.added = 1, .room = room, .ended = OPEN};
    pthread_mutex_lock(&self->lock);
    if (!self->running || channel_of(self, fd)) {
        failure = EINVAL;
    } else if (set_polled(self, fd, &channel, 1)) {
        failure = errno;
    } else if (grow(self, fd)) {
        failure = ENOMEM;
        set_polled(self, fd, &channel, 0);
    } else {
        self->channels[fd] = channel;
    }
    pthread_mutex_unlock(&self->lock);
    if (!failure) Py_RETURN_NONE;
    errno = failure;
    return PyErr_SetFromErrno(PyExc_OSError);
}

static PyObject *Intake_remove(Intake *self, PyObject *args) {
    int fd;
    if (!PyArg_ParseTuple(args, "i", &fd)) return NULL;
    pthread_mutex_lock(&self->lock);
    drop(self, fd);
    pthread_mutex_unlock(&self->lock);
    Py_RETURN_NONE;
}

/* Python objects are made outside the lock, since making one can run any code. */
static PyObject *Intake_next_ringing(Intake *self, PyObject *Py_UNUSED(none)) {
    int fd = -1;
    eventfd_t rings;
    pthread_mutex_lock(&self->lock);
    if (self->ringing_count) {
        fd = self->ringing[0]; /* The one that has waited longest. */
        memmove(self->ringing, self->ringing + 1, (size_t)--self->ringing_count * sizeof *self->ringing);
        self->channels[fd].ringing = 0;
    } else if (self->running) {
        eventfd_read(self->bell, &rings);
    }
    pthread_mutex_unlock(&self->lock);
    return PyLong_FromLong(fd);
}

static PyObject *Intake_take(Intake *self, PyObject *args) {
    int fd;
    Py_ssize_t room;
    double offset;
    if (!PyArg_ParseTuple(args, "ind", &fd, &room, &offset)) return NULL;
    Channel taken = {.ended = OPEN};
    pthread_mutex_lock(&self->lock);
    Channel *channel = channel_of(self, fd);
    if (channel) {
        taken = *channel;
        *channel = (Channel){.buffer = self->spare, .capacity = self->spare_capacity, .room = room, .added = 1,
                             .ended = taken.ended, .ringing = taken.ringing, .polled = taken.polled};
        self->spare = NULL;
        self->spare_capacity = 0;
        if (channel->ended == OPEN && set_polled(self, fd, channel, 1)) taken.ended = channel->ended = errno;
    }
    pthread_mutex_unlock(&self->lock);
    PyObject *reads = PyList_New(taken.count);
    PyObject *times = PyList_New(taken.count);
    PyObject *result = NULL;
    const char *next = taken.buffer;
    Py_ssize_t made = 0;
    for (; reads && times && made < taken.count; made++) {
        ReadHead head;
        memcpy(&head, next, sizeof head);
        PyObject *bytes = PyBytes_FromStringAndSize(next + sizeof head, (Py_ssize_t)head.size);
        double seconds = (double)head.arrived.tv_sec - offset + (double)head.arrived.tv_nsec * 1e-9;
        PyObject *time = PyFloat_FromDouble(seconds);
        PyList_SET_ITEM(reads, made, bytes);
        PyList_SET_ITEM(times, made, time);
        if (!bytes || !time) break;
        next += sizeof head + head.size;
    }
    if (reads && times && made == taken.count)
        result = Py_BuildValue("OOnOi", reads, times, taken.plain, taken.stamped ? Py_True : Py_False, taken.ended);
    Py_XDECREF(reads);
    Py_XDECREF(times);
    free(self->spare);
    self->spare = taken.buffer;
    self->spare_capacity = taken.capacity;
    return result;
}

static PyObject *Intake_fileno(Intake *self, PyObject *Py_UNUSED(none)) { return PyLong_FromLong(self->bell); }

static void shut(Intake *self) {
    if (self->running) {
        eventfd_write(self->stopper, 1);
        pthread_join(self->thread, NULL);
        self->running = 0;
    }
    for (int fd = 0; fd < self->size; fd++) drop(self, fd);
    int *descriptors[] = {&self->poller, &self->bell, &self->stopper};
    for (int i = 0; i < 3; i++) {
        if (*descriptors[i] >= 0) close(*descriptors[i]);
        *descriptors[i] = -1;
    }
}

static PyObject *Intake_close(Intake *self, PyObject *Py_UNUSED(none)) {
    shut(self);
    Py_RETURN_NONE;
}

static void Intake_dealloc(Intake *self) {
    shut(self);
    free(self->spare);
    free(self->channels);
    free(self->ringing);
    pthread_mutex_destroy(&self->lock);
    Py_TYPE(self)->tp_free(self);
}

static int start(Intake *self) {
    if ((self->poller = epoll_create1(EPOLL_CLOEXEC)) < 0) return errno;
    if ((self->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) return errno;
    if ((self->stopper = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) return errno;
    struct epoll_event event = {.events = EPOLLIN, .data.fd = self->stopper};
    if (epoll_ctl(self->poller, EPOLL_CTL_ADD, self->stopper, &event)) return errno;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    sigset_t all, before; /* The thread inherits the mask, which leaves every signal to Python. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&self->thread, &attributes, read_until_stopped, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    self->running = !failure;
    return failure;
}

static PyObject *Intake_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    const char *suffix;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &suffix, &size)) return NULL;
    if (size > SUFFIX_BYTES) return PyErr_Format(PyExc_ValueError, "the suffix is over %d bytes", SUFFIX_BYTES);
    Intake *self = (Intake *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->poller = self->bell = self->stopper = -1;
    self->suffix_size = (size_t)size;
    memcpy(self->suffix, suffix, self->suffix_size);
    pthread_mutex_init(&self->lock, NULL);
    int failure = start(self);
    if (!failure) return (PyObject *)self;
    Py_DECREF(self);
    errno = failure;
    return PyErr_SetFromErrno(PyExc_OSError);
}

static PyMethodDef methods[] = {
    {"add", (PyCFunction)Intake_add, METH_VARARGS, NULL},
    {"remove", (PyCFunction)Intake_remove, METH_VARARGS, NULL},
    {"next_ringing", (PyCFunction)Intake_next_ringing, METH_NOARGS, NULL},
    {"take", (PyCFunction)Intake_take, METH_VARARGS, NULL},
    {"fileno", (PyCFunction)Intake_fileno, METH_NOARGS, NULL},
    {"close", (PyCFunction)Intake_close, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyTypeObject IntakeType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "_intake.ReadingThread",
    .tp_basicsize = sizeof(Intake),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = Intake_new,
    .tp_dealloc = (destructor)Intake_dealloc,
    .tp_methods = methods,
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_intake", .m_size = -1};

PyMODINIT_FUNC PyInit__intake(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &IntakeType)) Py_CLEAR(module);
    return module;
}
