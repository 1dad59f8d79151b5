// On cuda this stands in for a worker whose disk is full.
// RUN: %{build} -o %t.out
// RUN: cp %t.out %if cuda %{ /dev/full %} %else %{ %t.cached %}

int main(void) { return 0; }
