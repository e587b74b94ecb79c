/* Scales 8-bit pixels to [0, 1] in half precision. The two casts and the multiply run as one
 * kernel, and no f32 tensor is ever stored. */
#include <castfuse/castfuse.h>

#include <stdio.h>

int main(void) {
    const uint8_t pixels[] = {0, 51, 102, 153, 204, 255};
    uint16_t halves[6];

    cf_device *device;
    cf_status status = cf_device_new(&device);
    if (status == CF_OK) {
        cf_scope *scope = cf_scope_open();
        cf_tensor *x = cf_from_data(device, CF_U8, CF_DIMS(2, 3), pixels);
        cf_tensor *y = cf_cast(cf_mul(cf_cast(x, CF_F32), cf_float(1.0 / 255)), CF_F16);
        status = cf_read(y, halves, sizeof halves); /* Reports a mistake in any line above, too. */
        cf_scope_close(scope);
        cf_device_release(device);
    }
    if (status != CF_OK) {
        fprintf(stderr, "%s\n", cf_last_error());
        return 1;
    }
    for (int i = 0; i < 6; i++)
        printf("%3d -> f16 0x%04x\n", pixels[i], halves[i]);
    return 0;
}
