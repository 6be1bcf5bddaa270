/* The link's serial line, which also provides hde_port_read and hde_port_write. */
#ifndef HDE_SERIAL_H
#define HDE_SERIAL_H

#if (defined(__AVR_ATmega328P__) || defined(__AVR_ATmega2560__)) && !defined(HDE_SERIAL)
#define HDE_DRIVES_UART /* by hde_uart.cpp. Every other port is hde_serial.cpp's */
#endif

/* A project for a chip's own USB has no rate. */
#define HDE_LINE_BAUD (HDE_BAUD ? HDE_BAUD : 115200UL)

void hde_serial_begin();

/* Undoes a Serial.begin() of the robot's, or of a library's, at another rate. */
void hde_serial_restore_rate();

#endif
