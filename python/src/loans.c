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

/* An owner may be the view of a tensor that borrows in its turn, and so on to any depth. Dropping
 * it comes back here, and must leave the new loan to the outer call or it would use up the stack.
 */
void settle_loans(void) {
    static _Thread_local bool settling;
    if (!atomic_load_explicit(&ended, memory_order_relaxed) || settling) return;
    settling = true;
    for (loan *at = NULL; at || (at = atomic_exchange(&ended, NULL));) {
        loan done = *at;
        PyMem_Free(at);
        Py_DECREF(done.owner);
        at = done.next;
    }
    settling = false;
}
