#include "hde_frame.h"

#define HDE_FULL_RUN 0xFF           /* the COBS code of 254 bytes with no zero after them */
#define HDE_CRC_RESIDUE 0x2144DF1CUL /* the CRC-32 of any bytes followed by their own CRC-32 */

static int16_t hde_frame_finish(hde_frame_reader *reader) {
    const uint16_t size = reader->size;
    const uint8_t begun = reader->code, whole = !reader->left && !reader->overflowed;
    uint32_t crc = 0;
    uint16_t i;
    reader->size = 0;
    reader->code = reader->left = reader->overflowed = 0;
    if (!begun) return HDE_FRAME_PENDING;
    if (!whole || size <= HDE_CRC_BYTES) return HDE_FRAME_DAMAGED;
    for (i = 0; i < size; i++) crc = hde_crc32(crc, reader->buffer[i]);
    return crc == HDE_CRC_RESIDUE ? (int16_t)(size - HDE_CRC_BYTES) : HDE_FRAME_DAMAGED;
}

int16_t hde_frame_read(hde_frame_reader *reader, uint8_t byte) {
    if (!byte) return hde_frame_finish(reader);
    if (reader->left) {
        reader->left--;
    } else {
        const uint8_t previous = reader->code;
        reader->code = byte;
        reader->left = (uint8_t)(byte - 1);
        if (!previous || previous == HDE_FULL_RUN) return HDE_FRAME_PENDING;
        byte = 0;
    }
    if (reader->size < reader->capacity) {
        reader->buffer[reader->size++] = byte;
    } else {
        reader->overflowed = 1;
    }
    return HDE_FRAME_PENDING;
}

static void hde_frame_close_run(hde_frame_writer *writer) {
    writer->buffer[writer->code_at] = (uint8_t)(writer->size - writer->code_at);
    writer->code_at = writer->size++;
}

void hde_frame_begin(hde_frame_writer *writer) {
    writer->buffer[0] = 0;
    writer->code_at = 1;
    writer->size = 2;
    writer->crc = 0;
}

void hde_frame_add(hde_frame_writer *writer, const void *bytes, uint16_t count) {
    const uint8_t *at = (const uint8_t *)bytes;
    for (; count; count--) {
        const uint8_t byte = *at++;
        writer->crc = hde_crc32(writer->crc, byte);
        if (byte) writer->buffer[writer->size++] = byte;
        if (!byte || writer->size - writer->code_at == HDE_FULL_RUN) hde_frame_close_run(writer);
    }
}

void hde_frame_end(hde_frame_writer *writer) {
    const uint32_t crc = writer->crc;
    hde_frame_add(writer, &crc, HDE_CRC_BYTES);
    hde_frame_close_run(writer);
    writer->buffer[writer->code_at] = 0;
}
