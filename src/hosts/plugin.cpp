// The pass plugin. It hands the module to the eggopt executable and takes the result back, so that
// no fault in eggopt can take the host with it. `eggopt plugin` builds it.

#include "llvm/Analysis/GlobalsModRef.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/Signals.h"
#include "llvm/Target/TargetMachine.h"
#if __has_include("llvm/Plugins/PassPlugin.h")
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

#include <fcntl.h>
#include <unistd.h>

using namespace llvm;

// The executable and its arguments, up to a null. Each set of options is linked with its own.
extern const char *const EggoptCommand[];

// A host that is linked statically may lack it.
extern "C" LLVM_ATTRIBUTE_WEAK void LLVMGetVersion(unsigned *Major, unsigned *Minor, unsigned *Patch);

namespace {

using Phase = ThinOrFullLTOPhase;

// The status with which eggopt says that it has found nothing to change.
constexpr int Unchanged = 10;

struct ScratchFile {
  SmallString<128> Path;
  std::error_code Problem = sys::fs::createTemporaryFile("eggopt", "", Path);

  ScratchFile() { sys::RemoveFileOnSignal(Path); }
  ScratchFile(const ScratchFile &) = delete;
  ~ScratchFile() {
    consumeError(errorCodeToError(sys::fs::remove(Path)));
    sys::DontRemoveFileOnSignal(Path);
  }

  std::string read() const {
    auto Buffer = MemoryBuffer::getFile(Path);
    return Buffer ? (*Buffer)->getBuffer().str() : "";
  }
};

// It writes no symbol table, which would assemble file-scope assembly without the build's features.
Error writeBitcode(const Module &M, StringRef Path) {
  SmallVector<char, 0> Bytes;
  {
    BitcodeWriter Writer(Bytes);
    Writer.writeModule(M, /*ShouldPreserveUseListOrder=*/true);
    Writer.writeStrtab();
  }
  std::error_code Problem;
  raw_fd_ostream File(Path, Problem);
  if (!Problem) {
    File << StringRef(Bytes.data(), Bytes.size());
    File.close();
    Problem = File.error();
    File.clear_error();
  }
  return Problem ? createFileError(Path, Problem) : Error::success();
}

// Moves one module's globals to another. The assignment operator of Module would do as much, but
// in LLVM 22 it leaves the table of named metadata behind.
void moveContents(Module &From, Module &To) {
  To.dropAllReferences();
  for (GlobalValue &Old : make_early_inc_range(To.global_values()))
    Old.eraseFromParent();
  for (GlobalValue &Global : make_early_inc_range(From.global_values())) {
    Global.removeFromParent();
    if (auto *Variable = dyn_cast<GlobalVariable>(&Global))
      To.insertGlobalVariable(Variable);
    else if (auto *Alias = dyn_cast<GlobalAlias>(&Global))
      To.insertAlias(Alias);
    else if (auto *Indirect = dyn_cast<GlobalIFunc>(&Global))
      To.insertIFunc(Indirect);
    else
      To.getFunctionList().push_back(cast<Function>(&Global));
  }
  for (GlobalObject &Object : To.global_objects())
    if (const Comdat *Group = Object.getComdat())
      Object.setComdat(To.getOrInsertComdat(Group->getName()));
  for (NamedMDNode &Old : To.named_metadata())
    Old.clearOperands();
  for (NamedMDNode &Named : From.named_metadata())
    for (MDNode *Node : Named.operands())
      To.getOrInsertNamedMetadata(Named.getName())->addOperand(Node);
}

// The result is read into the context that holds the module, so that must first give up the names of
// its types, its debug types and its analyses.
Error replaceModule(Module &M, ModuleAnalysisManager &Analyses, StringRef Bitcode) {
  for (StructType *Struct : M.getIdentifiedStructTypes())
    Struct->setName("");
  LLVMContext &Context = M.getContext();
  if (Context.isODRUniquingDebugTypes()) {
    Context.disableDebugTypeODRUniquing();
    Context.enableDebugTypeODRUniquing();
  }
  auto None = PreservedAnalyses::none();
  None.abandon<GlobalsAA>();
  Analyses.invalidate(M, None);
  auto Result = parseBitcodeFile({Bitcode, M.getModuleIdentifier()}, Context);
  if (!Result)
    return Result.takeError();
  moveContents(**Result, M);
  return Error::success();
}

// One run of eggopt. It loads LLVM at once, and reads the module when its standard input closes.
class Child {
  const ScratchFile Input, Output, Messages;
  std::string Problem;
  sys::ProcessInfo Process;
  int Gate = -1;

  int finish() {
    close(std::exchange(Gate, -1));
    return Process.Pid == 0 ? -1 : sys::Wait(std::exchange(Process, {}), {}, &Problem).ReturnCode;
  }

public:
  Child(const Module &M, const TargetMachine *TM, Phase When, StringRef Parameters) {
    std::array<int, 2> Pipe{};
    for (const ScratchFile *File : {&Input, &Output, &Messages})
      if (File->Problem)
        Problem = "cannot make a temporary file: " + File->Problem.message();
    if (Problem.empty() && pipe(Pipe.data()) != 0)
      Problem = "cannot make a pipe";
    if (!Problem.empty())
      return;
    for (const int End : Pipe)
      fcntl(End, F_SETFD, FD_CLOEXEC);
    Gate = Pipe[1];

    std::vector<std::string> Words;
    for (const char *const *Word = EggoptCommand; *Word != nullptr; ++Word)
      Words.emplace_back(*Word);
    // A linker's modules are often named after temporary files.
    const std::string Name = When == Phase::None ? M.getModuleIdentifier() : M.getSourceFileName();
    Words.insert(Words.end(), {"--module=" + Name, "--bitcode=" + std::string(Input.Path),
                               "--parameters=" + Parameters.str()});
    if (When == Phase::FullLTOPostLink)
      Words.emplace_back("--whole-program");
    if (TM != nullptr)
      Words.insert(Words.end(),
                   {"--machine", TM->getTargetCPU().str(), TM->getTargetFeatureString().str(),
                    TM->Options.MCOptions.ABIName, std::to_string(static_cast<int>(TM->getOptLevel())),
                    std::to_string(TM->getRelocationModel()), std::to_string(TM->getCodeModel())});
    const std::string FromPipe = "/dev/fd/" + std::to_string(Pipe[0]);
    Process = sys::ExecuteNoWait(Words[0], SmallVector<StringRef>(Words.begin(), Words.end()), {},
                                 {FromPipe, Output.Path.str(), Messages.Path.str()}, 0, &Problem);
    close(Pipe[0]);
  }
  Child(const Child &) = delete;
  ~Child() { finish(); }

  // The new module as bitcode, unless nothing has changed.
  Expected<std::optional<std::string>> optimize(const Module &M) {
    if (Error Failure = Problem.empty() ? writeBitcode(M, Input.Path) : Error::success())
      return std::move(Failure);
    const int Status = finish();
    std::string Said = Messages.read();
    if (Status != 0 && Status != Unchanged) {
      if (Said.empty() || Status < 0)
        Said += std::string(EggoptCommand[0]) + " failed. " + Problem;
      return createStringError(StringRef(Said).trim());
    }
    errs() << Said;
    return Status == 0 ? std::optional(Output.read()) : std::nullopt;
  }
};

// What the passes of one PassBuilder share.
struct Host {
  const PassBuilder *Builder = nullptr;
  TargetMachine *Machine = nullptr;
  // A pipeline that names the pass gets it only there, and any other only in the last place.
  bool NamesThePass = false;
  unsigned Places = 0;
  std::unique_ptr<Child> Started;
};

bool hasCode(const Module &M) {
  return any_of(M, [](const Function &F) { return !F.isDeclaration(); });
}

// Lets eggopt get ready while LLVM's passes run. That takes as long as optimizing a typical file.
struct StartEggoptPass : PassInfoMixin<StartEggoptPass> {
  std::shared_ptr<Host> Shared;

  PreservedAnalyses run(Module &M, ModuleAnalysisManager & /*Analyses*/) const {
    if (Shared->Places == 1 && !Shared->NamesThePass && hasCode(M))
      Shared->Started = std::make_unique<Child>(M, Shared->Machine, Phase::None, "");
    return PreservedAnalyses::all();
  }
};

struct EggoptPass : PassInfoMixin<EggoptPass> {
  std::shared_ptr<Host> Shared;
  Phase When = Phase::None;
  // From 1, or 0 where the pipeline names the pass.
  unsigned Place = 0;
  std::string Parameters;

  static StringRef name() { return "eggopt"; }

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &Analyses) const {
    if (!hasCode(M) || (Place != 0 && (Shared->NamesThePass || Place != Shared->Places)))
      return PreservedAnalyses::all();
    const auto Eggopt = Shared->Started ? std::move(Shared->Started)
                                        : std::make_unique<Child>(M, Shared->Machine, When, Parameters);
    auto Result = Eggopt->optimize(M);
    if (Result && !*Result)
      return PreservedAnalyses::all();
    if (Error Failure = Result ? replaceModule(M, Analyses, Result->value_or("")) : Result.takeError()) {
      M.getContext().emitError("eggopt: " + toString(std::move(Failure)));
      // The linker would go on and cache this module's code, and the next link would succeed with it.
      if (When == Phase::ThinLTOPostLink) {
        sys::RunInterruptHandlers();
        sys::Process::Exit(1, /*NoCleanup=*/true);
      }
    }
    return PreservedAnalyses::none();
  }
};

// Clang can record its command line in the output. What `eggopt cc` added is not the user's, and
// names a cache that differs between machines.
struct ForgetLauncherPass : PassInfoMixin<ForgetLauncherPass> {
  TargetMachine *Machine = nullptr;

  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &M, ModuleAnalysisManager & /*Analyses*/) const {
    for (const char *Name : {"llvm.dbg.cu", "llvm.commandline"})
      if (NamedMDNode *Nodes = M.getNamedMetadata(Name))
        for (MDNode *Node : Nodes->operands())
          for (unsigned Slot = 0; Slot < Node->getNumOperands(); ++Slot)
            if (const auto *Text = dyn_cast_or_null<MDString>(Node->getOperand(Slot)))
              Node->replaceOperandWith(Slot, MDString::get(M.getContext(), forget(Text->getString())));
    if (Machine != nullptr) {
      std::string &ForCodeView = Machine->Options.MCOptions.CommandlineArgs;
      ForCodeView = forget(ForCodeView);
    }
    return PreservedAnalyses::all();
  }

  // The driver escapes spaces, and the compiler proper quotes each word.
  static std::string forget(StringRef Command) {
    std::string Rest = Command.str();
    if (!Command.contains("/eggopt-plugin.so"))
      return Rest;
    const Regex Added(R"( -X[-_a-z]+ -[-a-z]+-plugin=([^ \]|\\.)*/eggopt-plugin\.so)"
                      R"(| "-fpass-plugin=[^"]*/eggopt-plugin\.so")");
    while (Added.match(Rest))
      Rest = Added.sub("", Rest);
    return Rest;
  }
};

void registerCallbacks(PassBuilder &Builder) {
  // A host may be told twice to load the plugin.
  static thread_local std::weak_ptr<Host> Latest;
  if (const auto Known = Latest.lock(); Known && Known->Builder == &Builder)
    return;
  // The machine is private, and no other way leads to it in every host; hence -fno-access-control.
  const auto Shared = std::make_shared<Host>(Host{&Builder, Builder.TM, false, 0, nullptr});
  Latest = Shared;

  const auto AddLast = [Shared](ModulePassManager &Passes, OptimizationLevel Level, Phase When) {
    const bool PreparesForLink = When == Phase::ThinLTOPreLink || When == Phase::FullLTOPreLink;
    if (Level != OptimizationLevel::O0 && !PreparesForLink)
      Passes.addPass(EggoptPass{{}, Shared, When, ++Shared->Places, ""});
  };
  // Asking only once the pipeline is being built puts the pass behind sanitizers and other plugins.
  Builder.registerOptimizerEarlyEPCallback([&Builder, AddLast](auto &&...) {
    Builder.registerOptimizerLastEPCallback(AddLast);
  });
  Builder.registerFullLinkTimeOptimizationLastEPCallback(
      [AddLast](ModulePassManager &Passes, OptimizationLevel Level) {
        AddLast(Passes, Level, Phase::FullLTOPostLink);
      });
  Builder.registerPipelineStartEPCallback([Shared](ModulePassManager &Passes, auto &&...) {
    Passes.addPass(ForgetLauncherPass{{}, Shared->Machine});
    Passes.addPass(StartEggoptPass{{}, Shared});
  });
  Builder.registerPipelineParsingCallback(
      [Shared](StringRef Text, ModulePassManager &Passes, auto &&...) {
        if (!PassBuilder::checkParametrizedPassName(Text, "eggopt"))
          return false;
        Shared->NamesThePass = true;
        const StringRef Parameters = Text.split('<').second;
        Passes.addPass(EggoptPass{{}, Shared, Phase::None, 0, Parameters.rsplit('>').first.str()});
        return true;
      });
}

} // namespace

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT PassPluginLibraryInfo llvmGetPassPluginInfo() {
  unsigned Major = LLVM_VERSION_MAJOR;
  if (LLVMGetVersion != nullptr)
    LLVMGetVersion(&Major, nullptr, nullptr);
  if (Major != LLVM_VERSION_MAJOR) {
    errs() << "eggopt: error: this plugin is for LLVM " << LLVM_VERSION_MAJOR << ", and its host has "
           << Major << "; see `eggopt plugin --help`\n";
    return {};
  }
  return {LLVM_PLUGIN_API_VERSION, "eggopt", LLVM_VERSION_STRING, registerCallbacks};
}
