/* Times one action from integers and one from floats on an ATmega328P, in units of eight cycles. */
#include <avr/io.h>

#include "samples.h"

int policy_init(void);
int policy_act_int(const int16_t *inputs, int16_t *levels);
int policy_act(const float *observation, float *action);

volatile uint16_t ticks[2]; /* 0 if the timer overflowed, or the self-test failed */
int16_t levels[OUTPUTS];

static void start(void) {
    TCCR1B = _BV(CS11);
    TCNT1 = 0;
    TIFR1 = _BV(TOV1);
}

static uint16_t stop(void) { return TIFR1 & _BV(TOV1) ? 0 : TCNT1; }

int main(void) {
    float action[OUTPUTS];
    if (policy_init() == 0) {
        start();
        policy_act_int(inputs, levels);
        ticks[0] = stop();
        start();
        policy_act(observation, action);
        ticks[1] = stop();
    }
    for (;;) {}
}
