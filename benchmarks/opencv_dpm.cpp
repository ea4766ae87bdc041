// Times OpenCV's cascade DPM. Arguments: its model files. For each image path on standard input, it prints
// the seconds that detection took and the number of objects found.
#include <chrono>
#include <iostream>
#include <opencv2/dpm.hpp>
#include <opencv2/imgcodecs.hpp>

int main(int count, char** arguments) {
    auto detector = cv::dpm::DPMDetector::create(std::vector<std::string>(arguments + 1, arguments + count));
    for (std::string path; std::getline(std::cin, path);) {
        cv::Mat image = cv::imread(path);
        std::vector<cv::dpm::DPMDetector::ObjectDetection> found;
        const auto start = std::chrono::steady_clock::now();
        detector->detect(image, found);
        const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
        std::cout << seconds.count() << ' ' << found.size() << std::endl;
    }
}
