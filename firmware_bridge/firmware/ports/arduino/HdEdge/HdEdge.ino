// The sketch for the Arduino IDE and PlatformIO. Your sensor and motor code goes in src/robot.cpp.
#include "src/HdEdge.h"

// The board runs the policy while its arm input is on. With this line, `hdedge run --port` runs it instead:
// #define HDE_POLICY_ON_HOST

void setup() {
#ifdef HDE_POLICY_ON_HOST
    hdedge::beginPolicyOnHost();
#else
    hdedge::beginPolicyOnBoard();
#endif
}

void loop() { hdedge::poll(); }
