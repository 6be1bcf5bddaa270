#ifndef HDE_SERIAL_H
#define HDE_SERIAL_H

void hde_serial_begin();

#endif
