// No pool has this feature, so the test is on the list of those that never run.
// REQUIRES: aspect-image
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out

int main(void) { return 0; }
