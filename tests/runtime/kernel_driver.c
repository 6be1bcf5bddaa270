/* kernel_driver POLICY [INTEGERS]: acts on the rows on stdin, which are floats or else that many int16.
 * If INTEGERS is 0, the rows are floats that each come after their own uint16 of elapsed periods.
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
        const size_t integers = count > 2 ? (size_t)atoi(arguments[2]) : 0;
        const int has_gaps = count > 2 && !integers;
        uint16_t elapsed = 1;
        const size_t item = integers ? sizeof(int16_t) : sizeof(float);
        const size_t width = integers ? integers : policy.observations;
        int16_t *work = malloc(policy.work_size * sizeof *work);
        float *scratch = malloc(policy.observations * sizeof(float));
        void *in = malloc(width * item), *out = malloc(policy.actions * sizeof(float));
        status = hde_self_test(&policy, work, scratch, out);
        fprintf(stderr, "%u", (unsigned)policy.work_size);
        while (status == HDE_OK && (!has_gaps || fread(&elapsed, sizeof elapsed, 1, stdin)) &&
               fread(in, item, width, stdin) == width) {
            if (integers) {
                hde_act_int(&policy, work, in, out);
            } else if (has_gaps) {
                status = hde_act_after(&policy, work, in, out, elapsed);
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
