/* kernel_driver POLICY [INTEGERS]: acts on the rows on stdin, which are floats or else that many int16.
 * It exits with the loader's or the self-test's status.
 * Every buffer has its exact size, so that the sanitizers see any overrun. */
#include <stdio.h>
#include <stdlib.h>

#include "hde.h"

int main(int count, char **arguments) {
    FILE *file = fopen(arguments[1], "rb");
    hde_policy policy;
    hde_status status;
    uint8_t *bytes;
    size_t size;
    fseek(file, 0, SEEK_END);
    size = (size_t)ftell(file);
    rewind(file);
    bytes = malloc(size + 1); /* the policy starts at an odd address */
    if (fread(bytes + 1, 1, size, file) != size) return 99;
    fclose(file);
    status = hde_load(&policy, bytes + 1, (uint32_t)size, HDE_IN_RAM);
    if (status == HDE_OK) {
        const size_t item = count > 2 ? sizeof(int16_t) : sizeof(float);
        const size_t width = count > 2 ? (size_t)atoi(arguments[2]) : policy.observations;
        int16_t *work = malloc(policy.work_size * sizeof *work);
        float *scratch = malloc(policy.observations * sizeof(float));
        void *in = malloc(width * item), *out = malloc(policy.actions * sizeof(float));
        status = hde_self_test(&policy, work, scratch, out);
        fprintf(stderr, "%u", (unsigned)policy.work_size);
        while (status == HDE_OK && fread(in, item, width, stdin) == width) {
            if (count > 2) {
                hde_act_int(&policy, work, in, out);
            } else {
                status = hde_act(&policy, work, in, out);
            }
            if (status == HDE_OK) fwrite(out, item, policy.actions, stdout);
        }
        free(work);
        free(scratch);
        free(in);
        free(out);
    }
    free(bytes);
    return (int)status;
}
