#include "kernels/table.h"

namespace tfenv_core::kernels::TFENV_ISA {

void FillTable(KernelTable* table) {
  AddCopyKernels(table);
  AddElementwiseKernels(table);
  AddMatmulKernels(table);
  AddReduceKernels(table);
}

}  // namespace tfenv_core::kernels::TFENV_ISA
