/* A kernel that runs on a product's tiles. Tiles may be small enough for the first cache, where
 * looking each operand up again would take a tenth of their time. So that is done once for a step.
 */
#include "exec/run.h"

static bool is_bound_simply(const cf_kernel *kernel) {
    const cf_stage *stage = kernel->stages;
    if (kernel->reduces || kernel->stage_count != 1) return false;
    for (const cf_operand *arg = stage->args; arg < stage->args + stage->arg_count; arg++)
        if (arg->buffered || arg->batch.rank > 1) return false;
    return true;
}

void cf_follower_init(cf_follower *follower, cf_run *run, const cf_kernel *kernel) {
    follower->run = run;
    follower->kernel = kernel;
    follower->arg_count = kernel && is_bound_simply(kernel) ? kernel->stages->arg_count : 0;
    for (int i = 0; i < follower->arg_count; i++) {
        const cf_operand *arg = &kernel->stages->args[i];
        const int64_t size = cf_dtypes[arg->dtype].size;
        char *base = arg->home == CF_HOME_MEMORY
                         ? cf_run_address(run, arg->node) + arg->offset * size
                         : NULL;
        follower->args[i] =
            (cf_bound_arg){base, cf_walk_step(arg->batch) * size, cf_walk_step(arg->p) * size,
                           (int32_t)(cf_walk_step(arg->q) * size), arg->home};
    }
}

void cf_follow(void *shared, int thread, const cf_tile *tile, void *result) {
    const cf_follower *follower = shared;
    if (!follower->arg_count) {
        cf_kernel_run_tile(follower->run, follower->kernel, thread, tile, result);
        return;
    }
    cf_loop_arg args[CF_MAX_LOOP_ARGS];
    for (int i = 0; i < follower->arg_count; i++) {
        const cf_bound_arg *arg = &follower->args[i];
        if (arg->home == CF_HOME_MEMORY)
            args[i] = (cf_loop_arg){arg->base + tile->batch * arg->batch + tile->row * arg->row +
                                        tile->col * arg->col,
                                    arg->row};
        else if (arg->home == CF_HOME_PRODUCT)
            args[i] = (cf_loop_arg){tile->data, tile->stride * arg->col};
        else
            args[i] = (cf_loop_arg){result, tile->cols * arg->col};
    }
    const cf_kernel *kernel = follower->kernel;
    const cf_worker worker = cf_worker_of(follower->run, kernel, thread);
    bool flag = cf_start_watching(&worker);
    if (kernel->joined && tile->cols == kernel->q)
        cf_run_joined_rows(&worker, args, tile->rows);
    else
        cf_call_loop(&worker, kernel->stages, args, tile->rows, tile->cols);
    cf_stop_watching(&worker, flag);
}
