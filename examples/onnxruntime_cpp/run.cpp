// Runs a model that has one float32 input of a fixed shape, from one raw file to another.
#include <onnxruntime_cxx_api.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>

namespace {

size_t bytes_of(const Ort::Value& tensor) {
  return tensor.GetTensorTypeAndShapeInfo().GetElementCount() * sizeof(float);
}

void run(const char* library, const char* model, const std::string& input_file, const std::string& output_file) {
  Ort::Env environment;
  environment.DisableTelemetryEvents();
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(library);  // all that blockwave adds to a program
  Ort::Session session(environment, model, options);

  Ort::AllocatorWithDefaultOptions allocator;
  const auto shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  auto input = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  std::ifstream source(input_file, std::ios::binary);
  if (std::filesystem::file_size(input_file) != bytes_of(input) ||
      !source.read(input.GetTensorMutableData<char>(), bytes_of(input))) {
    throw std::runtime_error(input_file + " must hold " + std::to_string(bytes_of(input)) + " bytes");
  }

  const auto input_name = session.GetInputNameAllocated(0, allocator);
  const auto output_name = session.GetOutputNameAllocated(0, allocator);
  const char* input_names[] = {input_name.get()};
  const char* output_names[] = {output_name.get()};
  const auto outputs = session.Run(Ort::RunOptions{}, input_names, &input, 1, output_names, 1);

  std::ofstream target(output_file, std::ios::binary);
  if (!target.write(outputs[0].GetTensorData<char>(), bytes_of(outputs[0])).flush()) {
    throw std::runtime_error("cannot write " + output_file);
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 5) {
    std::cerr << "usage: run LIBRARY MODEL INPUT OUTPUT\n";
    return 2;
  }
  try {
    run(arguments[1], arguments[2], arguments[3], arguments[4]);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
