/* Float products for AVR, with the bits of avr-libc's in less time. Like hde_soft_float.h, they leave it all but
 * middling exponents. As in any call, the arguments are in r25 to r22 and r21 to r18. */
#ifndef HDE_AVR_FLOAT_H
#define HDE_AVR_FLOAT_H

/* Weak, so that the firmware has one copy of each, however many files include this. */
#define HDE_NAKED __attribute__((weak, naked, noinline, noclone))

/* Puts the first exponent in r31 and the second, less 65, in r27. Goes to label 9 unless the second is middling. */
#define HDE_READ_EXPONENTS \
    "movw r30, r24\n lsl r30\n rol r31\n movw r26, r20\n lsl r26\n rol r27\n subi r27, 65\n cpi r27, 125\n brsh 9b\n"

/* The upper 32 bits of the significands' product go to r18, r27, r22 and r30, and the flags are those of r18. r26 is
 * zero if the other bits are, and r21 is zero. It keeps r25 and r31. */
#define HDE_MULTIPLY_SIGNIFICANDS                                         \
    "ori r24, 0x80\n ori r20, 0x80\n clr r21\n"                           \
    "mul r22, r18\n movw r26, r0\n clr r30\n"                             \
    "mul r22, r19\n add r27, r0\n adc r30, r1\n"                          \
    "mul r22, r20\n clr r22\n add r30, r0\n adc r22, r1\n"                \
    "mul r23, r18\n add r27, r0\n adc r30, r1\n adc r22, r21\n"           \
    "or r26, r27\n clr r27\n"                                             \
    "mul r24, r18\n add r30, r0\n adc r22, r1\n adc r27, r21\n"           \
    "mul r23, r19\n add r30, r0\n adc r22, r1\n adc r27, r21\n clr r18\n" \
    "mul r23, r20\n add r22, r0\n adc r27, r1\n adc r18, r21\n"           \
    "mul r24, r19\n add r22, r0\n adc r27, r1\n adc r18, r21\n"           \
    "mul r24, r20\n add r27, r0\n adc r18, r1\n"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wreturn-type" /* each returns in its assembly */

HDE_NAKED float hde_avr_product(float a HDE_UNNAMED, float b HDE_UNNAMED) {
    __asm__("rjmp 1f\n9: jmp __mulsf3\n"
            "1:" HDE_READ_EXPONENTS "subi r31, 65\n cpi r31, 125\n brsh 9b\n"
            "add r31, r27\n subi r31, -4\n eor r25, r21\n" HDE_MULTIPLY_SIGNIFICANDS
            "brmi 2f\n lsl r30\n rol r22\n rol r27\n rol r18\n dec r31\n"
            /* Pack the sign, the exponent and the fraction. */
            "2: mov r23, r27\n mov r24, r18\n lsl r24\n lsl r25\n ror r31\n ror r24\n mov r25, r31\n"
            /* Add half a last place, or a little less if a tie is to go down. */
            "sbrc r22, 0\n ori r26, 1\n neg r26\n ldi r26, 0x7F\n"
            "adc r30, r26\n adc r22, r21\n adc r23, r21\n adc r24, r21\n adc r25, r21\n clr r1\n ret");
}

/* As hde_soft_whole_product, but it saturates at 32767. */
HDE_NAKED int16_t hde_avr_whole_product(float value HDE_UNNAMED, float scale HDE_UNNAMED) {
    __asm__("rjmp 1f\n"
            "8: clr r24\n clr r25\n ret\n"
            "7: rjmp 5f\n"
            "9: call __mulsf3\n clr r18\n clr r19\n ldi r20, 0x80\n ldi r21, 0x3F\n" /* and go on with a scale of one */
            "1: bst r25, 7\n" HDE_READ_EXPONENTS
            /* With 203 in r31, the product's upper 16 bits are the answer. */
            "add r31, r27\n brcs 7b\n cpi r31, 204\n brsh 7b\n cpi r31, 188\n brlo 8b\n" HDE_MULTIPLY_SIGNIFICANDS
            "ldi r26, 0x40\n brpl 2f\n ldi r26, 0x80\n"
            "2: add r30, r26\n adc r22, r21\n adc r27, r21\n adc r18, r21\n clr r1\n mov r24, r27\n mov r25, r18\n"
            "cpi r31, 196\n brsh 4f\n mov r24, r25\n clr r25\n subi r31, -8\n rjmp 4f\n"
            "3: lsr r25\n ror r24\n inc r31\n"
            "4: cpi r31, 203\n brne 3b\n tst r25\n brpl 6f\n"
            "5: ldi r24, 0xFF\n ldi r25, 0x7F\n"
            "6: brtc 0f\n com r25\n neg r24\n sbci r25, -1\n0: ret");
}

#pragma GCC diagnostic pop

#endif
