CC = arm-none-eabi-gcc
TARGET_FLAGS = -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 \
    -ffunction-sections -fdata-sections -Wl,--gc-sections -nostartfiles --specs=nano.specs \
    -Tsrc/memory.ld -Tsrc/sections.ld

include src/rules.mk

build/%.bin: build/%.elf
	arm-none-eabi-objcopy -O binary $< $@
