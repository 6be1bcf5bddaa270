// The board runs the policy while its arm input is on. Test it first with: hdedge hil POLICY --port PORT
#include <HdEdge.h>

void setup() { hdedge::beginPolicyOnBoard(); }

void loop() { hdedge::poll(); }
