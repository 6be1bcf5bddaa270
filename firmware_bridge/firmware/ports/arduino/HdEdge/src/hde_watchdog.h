/* The chip's own watchdog, which restarts firmware that has not fed it for about half a second. */
#ifndef HDE_WATCHDOG_H
#define HDE_WATCHDOG_H

/* Stops one that is still running after it reset the chip. */
void hde_watchdog_clear();

/* Returns false if there is none on this core. */
bool hde_watchdog_start();

void hde_watchdog_feed();

#endif
