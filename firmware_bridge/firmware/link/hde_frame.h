/* Frames on a byte stream: a zero, COBS(content, CRC-32 of the content), a zero. See docs/protocol.md. */
#ifndef HDE_FRAME_H
#define HDE_FRAME_H

#include "hde.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HDE_CRC_BYTES 4

/* The room that a reader and a writer need for this much content. */
#define HDE_READER_BYTES(content) ((content) + HDE_CRC_BYTES)
#define HDE_WRITER_BYTES(content) (HDE_READER_BYTES(content) + HDE_READER_BYTES(content) / 254 + 3)

enum { HDE_FRAME_PENDING = 0, HDE_FRAME_DAMAGED = -1 };

/* Set `buffer` and `capacity`, and zero the rest. */
typedef struct {
    uint8_t *buffer;
    uint16_t capacity, size;
    uint8_t code, left, overflowed;
} hde_frame_reader;

/* Set `buffer`, and zero the rest. The frame is the first `size` bytes of the buffer. */
typedef struct {
    uint8_t *buffer;
    uint16_t size, code_at;
    uint32_t crc;
} hde_frame_writer;

/* Takes one byte. If it ends a sound frame, returns the size of the content, which is in the buffer until the next
 * call. Otherwise returns HDE_FRAME_PENDING or HDE_FRAME_DAMAGED. */
int16_t hde_frame_read(hde_frame_reader *reader, uint8_t byte);

void hde_frame_begin(hde_frame_writer *writer);
void hde_frame_add(hde_frame_writer *writer, const void *bytes, uint16_t count);
void hde_frame_end(hde_frame_writer *writer);

#ifdef __cplusplus
}
#endif

#endif
