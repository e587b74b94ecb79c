// The headers, their macros included, compile and link as C++.
#include <castfuse/castfuse.h>

#include <vector>

int main() {
    cf_device *device = nullptr;
    if (cf_device_new(&device) != CF_OK) return 1;
    const cf_run_options options = CF_RUN_OPTIONS_INIT;
    const cf_window window = CF_WINDOW_INIT;
    const std::vector<int16_t> values{1, 2, 3, 4, 5, 6};
    float total = 0;

    cf_scope *scope = cf_scope_open();
    cf_tensor *x = cf_from_data(device, CF_I16, CF_DIMS(2, 3), values.data());
    cf_status status = cf_read(cf_sum(cf_cast(x, CF_F32), CF_NO_DIMS, false), &total, sizeof total);
    cf_scope_close(scope);
    cf_device_release(device);
    bool sized = options.size == sizeof options && window.size == sizeof window;
    return status == CF_OK && total == 21 && sized ? 0 : 1;
}
