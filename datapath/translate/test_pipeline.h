// For tests and benchmarks: a pipeline from rule text, and frames run through it without a kernel.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_TEST_PIPELINE_H_
#define FLOWTIER_DATAPATH_TRANSLATE_TEST_PIPELINE_H_

#include <memory>
#include <random>
#include <string>
#include <vector>

#include "datapath/translate/translate.h"
#include "tools/frames/frames.h"

namespace flowtier {

// The test bridge has ports 1 to 4, whose ids are not their numbers.
inline constexpr int kTestPorts = 4;
constexpr PortId TestPortId(int number) { return static_cast<PortId>(10 + number); }

// These end the program if the text is wrong.
RuleSpec Spec(const std::string& text);
std::shared_ptr<Pipeline> MakePipeline(const std::vector<std::string>& rules);
std::shared_ptr<Pipeline> PipelineOf(const Tables& tables);

FlowKey KeyOf(Frame frame, int in_port = 1);
Flow MakeFlow(const Pipeline& pipeline, const FlowKey& key);

// The frame as each of the verdict's steps sends it.
std::vector<Frame> RunSteps(const Verdict& verdict, const Frame& frame);

// Rules and frames drawn from so few values that they often meet.
std::string RandomRuleText(std::mt19937& random, int table, int tables);
FrameSpec RandomFrameSpec(std::mt19937& random);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_TEST_PIPELINE_H_
