// The board reads the sensors and drives the motors for: hdedge run POLICY --port PORT
#include <HdEdge.h>

void setup() { hdedge::beginPolicyOnHost(); }

void loop() { hdedge::poll(); }
