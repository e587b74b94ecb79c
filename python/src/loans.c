/* The library returns borrowed memory on any thread, perhaps while it holds a lock that a thread
 * with the GIL is waiting for. Taking the GIL there could deadlock, so ended loans wait on a stack
 * until the extension next has control. */
#include "module.h"

#include <stdatomic.h>

typedef struct loan {
    PyObject *owner;
    struct loan *next;
} loan;

static _Atomic(loan *) ended;

void *begin_loan(PyObject *owner) {
    loan *made = PyMem_Malloc(sizeof *made);
    if (!made) return PyErr_NoMemory();
    made->owner = Py_NewRef(owner);
    return made;
}

void end_loan(void *context) {
    loan *done = context;
    done->next = atomic_load_explicit(&ended, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&ended, &done->next, done))
        continue;
}

void settle_loans(void) {
    if (!atomic_load_explicit(&ended, memory_order_relaxed)) return;
    for (loan *at = atomic_exchange(&ended, NULL), *next; at; at = next) {
        next = at->next;
        Py_DECREF(at->owner);
        PyMem_Free(at);
    }
}
