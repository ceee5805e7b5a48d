// An LLVM pass that makes matrixMul report itself: its host function when called, and its kernel
// when launched.
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#if __has_include(<llvm/Plugins/PassPlugin.h>)
#include <llvm/Plugins/PassPlugin.h>
#else
#include <llvm/Passes/PassPlugin.h>
#endif

using namespace llvm;

namespace {

// After the allocas, which must stay in the first block.
Instruction* start_of(Function& function) { return &*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca(); }

void announce_call(Module& module, Function& function) {
    IRBuilder<> at(start_of(function));
    const FunctionCallee puts = module.getOrInsertFunction("puts", at.getInt32Ty(), at.getPtrTy());
    at.CreateCall(puts, at.CreateGlobalString(("pass: the host calls " + function.getName()).str()));
}

void announce_launch(Module& module, Function& kernel) {
    IRBuilder<> at(start_of(kernel));
    Value* position = at.getInt32(0);
    for (const char* index : {"tid.x", "tid.y", "tid.z", "ctaid.x", "ctaid.y", "ctaid.z"}) {
        const std::string read = std::string("llvm.nvvm.read.ptx.sreg.") + index;
        position = at.CreateOr(position, at.CreateCall(module.getOrInsertFunction(read, at.getInt32Ty())));
    }
    Value* is_first_thread = at.CreateIsNull(position);
    at.SetInsertPoint(SplitBlockAndInsertIfThen(is_first_thread, at.GetInsertPoint(), false));
    const FunctionCallee print = module.getOrInsertFunction("vprintf", at.getInt32Ty(), at.getPtrTy(), at.getPtrTy());
    Value* text = at.CreateGlobalString(("pass: the GPU runs " + kernel.getName() + "\n").str());
    at.CreateCall(print, {text, ConstantPointerNull::get(at.getPtrTy())});
}

struct Announce : PassInfoMixin<Announce> {
    PreservedAnalyses run(Module& module, ModuleAnalysisManager&) {
        const bool on_device = StringRef(Triple(module.getTargetTriple()).str()).starts_with("nvptx");
        for (Function& function : module) {
            if (function.isDeclaration()) continue;
            if (on_device && function.getName().contains("matrixMul")) announce_launch(module, function);
            if (!on_device && function.getName() == "matrix_mul") announce_call(module, function);
        }
        return PreservedAnalyses::none();
    }
};

}  // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
    return {LLVM_PLUGIN_API_VERSION, "announce", LLVM_VERSION_STRING, [](PassBuilder& builder) {
                builder.registerPipelineStartEPCallback(
                    [](ModulePassManager& passes, OptimizationLevel) { passes.addPass(Announce()); });
            }};
}
