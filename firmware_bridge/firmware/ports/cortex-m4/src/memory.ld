/* The MPS2 has 4 MB of each. These are the sizes of a common Cortex-M4 chip. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 128K
}
