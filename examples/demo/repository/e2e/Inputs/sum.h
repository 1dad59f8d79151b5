#pragma once

static void add_index(int index, void *sum) { *(int *)sum += index; }
