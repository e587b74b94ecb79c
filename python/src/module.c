/* castfuse._core, the extension under the Python package. It uses the stable ABI only. */
#define IMPORTS_NUMPY
#include "module.h"

static PyMethodDef *const function_tables[] = {
    bench_functions, device_functions,   dlpack_functions,  drift_functions,
    dump_functions,  function_functions, profile_functions, record_functions,
    scan_functions,  tensor_functions,   weights_functions};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "castfuse._core",
    .m_doc = "The C half of castfuse. Nothing here is public.",
    .m_size = -1,
};

static bool fill_module(PyObject *module) {
    for (size_t i = 0; i < sizeof function_tables / sizeof *function_tables; i++)
        if (PyModule_AddFunctions(module, function_tables[i]) < 0) return false;
    return PyModule_AddStringConstant(module, "version", cf_version()) == 0 &&
           PyModule_AddStringConstant(module, "allocator", cf_allocator_name()) == 0 &&
           load_dtypes(module) && add_session_type(module);
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
    if (_import_array() < 0) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module)) Py_CLEAR(module);
    return module;
}
